/* The json export, with a choice of its arrays. Most of a large profile's JSON is its stacks, which
 * few readers need. */
#pragma once

#include "formats/export/output.h"
#include "formats/profile/profile.h"

/* Adds the arrays that `names` lists, between commas, to a set. */
SP_MUST_CHECK struct sp_error *sp_choose_json_views(const char *names, uint64_t *set);

/* The empty set, 0, stands for all arrays. */
SP_MUST_CHECK struct sp_error *sp_export_json_views(const struct sp_profile *profile, uint64_t set,
                                                    struct sp_output *output);
