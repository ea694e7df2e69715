/* The report on a budget that has been measured. */
#pragma once

#include "analyze/budget/budget.h"
#include "analyze/report/printer.h"

SP_MUST_CHECK struct sp_error *sp_budget_print(struct sp_printer *printer,
                                               const struct sp_budget *budget);

/* The report's first sentence. */
void sp_budget_append_verdict(struct sp_buffer *text, const struct sp_budget *budget);
