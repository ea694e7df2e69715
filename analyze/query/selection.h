/* A database seen through filters: what every report and export starts from.
 *
 * Selecting takes four steps. The database is loaded into a profile (load.h). The filter is
 * compiled against that (choice.h, predicate.h). The samples are read through the compiled filter,
 * once for the figures and again whenever a report asks. If none passes, the reason is looked for
 * (explain.h). */
#pragma once

#include "analyze/query/database.h"
#include "analyze/query/filter.h"
#include "formats/profile/totals.h"

struct sp_selection;

/* `database` and `filter` must outlive the selection. A filter that matches nothing is an error
 * that says what there is, and sp_selection_matched_nothing knows it; a database without samples is
 * no error, nor is an empty heap view. Unless a filter needs them, no sample and no stack is read.
 */
SP_MUST_CHECK struct sp_error *sp_select(const struct sp_database *database,
                                         const struct sp_filter *filter, enum sp_scope scope,
                                         struct sp_selection **selection);
void sp_selection_destroy(struct sp_selection *selection);
SP_DEFINE_AUTO(struct sp_selection, sp_selection_destroy)

bool sp_selection_matched_nothing(const struct sp_error *error);

const struct sp_profile *sp_selection_profile(const struct sp_selection *selection);

/* Whether --focus matches the function. Without --focus, it matches none. */
bool sp_selection_focuses_on(const struct sp_selection *selection, uint32_t function_id);

/* Which run and event are shown, if there were others and no option chose; else NULL. */
const char *sp_selection_notice(const struct sp_selection *selection);

/* Fill the profile's `frames` and `stacks`, and its `regions`. Until then a sample's stack_id, or
 * region_id, must not be looked up, nor sp_profile_sum_stacks called. Repeating them is free. */
SP_MUST_CHECK struct sp_error *sp_selection_load_stacks(struct sp_selection *selection);
SP_MUST_CHECK struct sp_error *sp_selection_load_regions(struct sp_selection *selection);

/* Fills an empty `totals` for one event, or for 0 with the sum of all that are selected, which must
 * then share a unit. Where the filters allow, it reads the stored totals and no sample. The whole
 * that they are shares of is the sum of the events' `shown.weight`. */
SP_MUST_CHECK struct sp_error *sp_selection_totals(struct sp_selection *selection,
                                                   uint32_t event_id, enum sp_totals_kind kind,
                                                   struct sp_totals *totals);
