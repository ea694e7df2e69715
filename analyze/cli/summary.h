/* What the main command ends with, and the warnings that every report repeats. */
#pragma once

#include "analyze/query/database.h"
#include "formats/profile/profile.h"

/* Prints the ten hottest functions of these runs on stdout, unless `warnings_only`, and their
 * warnings on stderr. Without runs it prints nothing. */
SP_MUST_CHECK struct sp_error *sp_cli_print_summary(struct sp_database *database,
                                                    const int64_t *run_ids, size_t run_count,
                                                    bool warnings_only);

/* Prints the first `most` distinct warnings of the selected runs on stderr, each after `prefix`,
 * and says how many more there are. */
SP_MUST_CHECK struct sp_error *sp_cli_print_warnings(const struct sp_profile *profile,
                                                     const char *prefix, size_t most);
