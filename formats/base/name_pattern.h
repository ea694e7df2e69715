/* A pattern chooses functions by any part of their names. It is a POSIX extended regular
 * expression, but people paste names into it, and names are full of that syntax: as an expression,
 * `operator()` would match every operator, and `[no stack]` nearly every name. So such parts stand
 * for themselves. A name that a report has shortened is all plain text, but for its ellipses. */
#pragma once

#include <regex.h>

#include "formats/base/error.h"

/* Gives an expression for regexec() and regfree(), without subexpressions. The message of a usage
 * error is only the reason. */
SP_MUST_CHECK struct sp_error *sp_compile_name_pattern(const char *pattern, regex_t *regex);
