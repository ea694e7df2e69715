/* A file that is already where the database is to go. */
#pragma once

#include <stdbool.h>

#include "formats/base/error.h"

/* Refuses what would be a loss to replace: a file that is not ours or is newer, a database with
 * several runs, or one with the user's own tables. An absent or empty file passes. */
SP_MUST_CHECK struct sp_error *sp_earlier_check_replaceable(const char *path);

/* Copies our database to the empty file at `copy_path`, to be added to. An absent or empty file
 * copies nothing. */
SP_MUST_CHECK struct sp_error *sp_earlier_copy(const char *path, const char *copy_path);

/* Refuses a database whose log or journal lies beside it, as SQLite would apply that to the new
 * file. One that no program has open is tidied away first. */
SP_MUST_CHECK struct sp_error *sp_earlier_check_closed(const char *path);
