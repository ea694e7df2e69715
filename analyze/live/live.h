/* `top --live`: follows an input, and shows its last seconds on the whole terminal. One thread does
 * both: it takes keys whenever it waits for the input. */
#pragma once

#include "analyze/ingest/ingest.h"
#include "analyze/report/report.h"

/* `path` is as for --follow. The filter's --from, which is negative if it is set, gives the span.
 * Returns when the user quits, with the terminal as it was. */
SP_MUST_CHECK struct sp_error *sp_top_live(const char *path, const struct sp_ingest_options *ingest,
                                           const struct sp_filter *filter,
                                           const struct sp_report_options *options);
