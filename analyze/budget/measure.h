/* Adds up a profile for each limit of a budget. */
#pragma once

#include "analyze/budget/budget.h"
#include "analyze/module/module.h"
#include "analyze/query/selection.h"

/* Each event is taken from the last run that has it, unless `filter` chooses one. An event that is
 * missing, or a filter that matches nothing, puts its limits in doubt and is no error. */
SP_MUST_CHECK struct sp_error *sp_budget_measure(struct sp_budget *budget,
                                                 const struct sp_database *database,
                                                 const struct sp_module_search *search,
                                                 const struct sp_filter *filter);
