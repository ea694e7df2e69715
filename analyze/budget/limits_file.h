/* The JSON file of a budget. */
#pragma once

#include "analyze/budget/budget.h"
#include "formats/profile/profile.h"

/* Reads the JSON, and does not look into it yet. With `may_be_absent`, no file is an empty one. */
SP_MUST_CHECK struct sp_error *sp_budget_read(struct sp_budget *budget, const char *path,
                                              bool may_be_absent);

/* Checks the JSON and lists its limits. A part without any is an error, unless there is a `model`:
 * it then gets one for each thing that the model counts. */
SP_MUST_CHECK struct sp_error *sp_budget_list_limits(struct sp_budget *budget,
                                                     const struct sp_profile *model);

/* Sets each limit to what was measured, and that much more. */
void sp_budget_renew(struct sp_budget *budget, double headroom_percent);

/* Replaces the file. Its order and its comments stay. */
SP_MUST_CHECK struct sp_error *sp_budget_write(const struct sp_budget *budget, const char *path);
