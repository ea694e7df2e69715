/* What the main command ends with, and the warnings that every report mentions. */
#pragma once

#include "analyze/query/database.h"
#include "formats/profile/profile.h"

/* Prints the ten hottest functions of these runs on stdout, unless `warnings_only`, and their
 * warnings on stderr. Without runs it prints nothing. */
SP_MUST_CHECK struct sp_error *sp_cli_print_summary(struct sp_database *database,
                                                    const int64_t *run_ids, size_t run_count,
                                                    bool warnings_only);

/* What a report ends with: one line on stderr that names the warnings of the selected runs, if they
 * have any. `other` is the second profile of a comparison, or NULL. */
SP_MUST_CHECK struct sp_error *sp_cli_mention_warnings(const struct sp_profile *profile,
                                                       const struct sp_profile *other);
