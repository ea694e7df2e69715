/* The functions that the REGEX of `callers` and `annotate` asks for. Both reports find, order
 * and introduce them in one way. */
#pragma once

#include "analyze/report/report.h"

/* Fills an empty `matches` with their totals: those whose name is exactly the pattern first, then
 * the costliest, up to the report's limit. None is an error that names the hottest functions. */
SP_MUST_CHECK struct sp_error *sp_find_matches(const struct sp_report *report,
                                               struct sp_totals *matches, size_t *left_out);

/* The heading of a match's section, for people. */
void sp_print_match(const struct sp_report *report, const struct sp_total *match);
