/* Command-line words: getopt_long without abbreviations or printing, and checked numbers. */
#pragma once

#include <getopt.h>
#include <stdint.h>

#include "formats/base/error.h"

/* Sets `*option` as getopt_long would return it, -1 at the end; optarg and optind are as usual.
 * `short_options` starts with ":" or "+:". */
SP_MUST_CHECK struct sp_error *sp_next_option(int argc, char **argv, const char *short_options,
                                              const struct option *long_options, int *option);

/* Usage errors name `option`, the text and the range. */
SP_MUST_CHECK struct sp_error *sp_parse_count(const char *option, const char *text, uint64_t least,
                                              uint64_t most, uint64_t *value);
/* Takes the suffixes K, M and G, as powers of 1024. */
SP_MUST_CHECK struct sp_error *sp_parse_size(const char *option, const char *text, uint64_t least,
                                             uint64_t most, uint64_t *bytes);
/* Seconds that are not negative, with a fraction or the suffix ms, s, m or h. */
SP_MUST_CHECK struct sp_error *sp_parse_seconds(const char *option, const char *text, uint64_t *ns);
