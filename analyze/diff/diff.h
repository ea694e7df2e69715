/* A comparison, written out: as a table with sentences around it, as CSV or JSON, or as a page.
 * Nothing is decided here, so every format tells the same story. */
#pragma once

#include "analyze/diff/comparison.h"
#include "analyze/report/printer.h"
#include "formats/export/output.h"

/* At most `limit` functions, or all for 0. */
SP_MUST_CHECK struct sp_error *sp_print_diff(struct sp_printer *printer,
                                             const struct sp_comparison *comparison, size_t limit);

/* The differential flame graph page. The caller flushes `output`. */
SP_MUST_CHECK struct sp_error *sp_write_diff_page(struct sp_output *output,
                                                  const struct sp_comparison *comparison);

/* Appends the sentence that says how the gate decided. */
void sp_append_verdict(struct sp_buffer *text, const struct sp_comparison *comparison);
