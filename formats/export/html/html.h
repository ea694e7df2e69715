/* The flame graph page with code, and for two profiles. sp_export_html, in exporter.h, writes the
 * plain one. Both sides of a comparison go into one set of tables, in which paired functions have
 * one number. */
#pragma once

#include "formats/export/exporter.h"
#include "formats/export/html/listings.h"

/* As an sp_export_function, with source lines and instructions. */
SP_MUST_CHECK struct sp_error *sp_export_html_with_code(const struct sp_profile *profile,
                                                        struct sp_html_code *code,
                                                        struct sp_output *output);

struct sp_html_side {
    const struct sp_profile *profile; /* with its frames and stacks loaded */
    const uint32_t *matches;          /* for each function_id, a number that the two sides share */
    const char *label;                /* such as the file's name; any bytes */
    const double *run_seconds;        /* by run_id, to show rates; NULL for costs a run */
};

struct sp_html_comparison {
    struct sp_html_side before, after;
    bool by_total;     /* functions are tested with what they call, and not their own code alone */
    const char *notes; /* lines to show above the graph, such as the verdict; may be NULL */
};

/* Programs are named without their arguments. The caller flushes `output`, and discards it after
 * an error. */
SP_MUST_CHECK struct sp_error *
sp_export_html_comparison(const struct sp_html_comparison *comparison, struct sp_output *output);
