/* The flame graph page for two profiles. sp_export_html, in exporter.h, writes it for one. Both
 * sides go into one set of tables, in which paired functions have one number. */
#pragma once

#include "formats/export/exporter.h"

struct sp_html_side {
    const struct sp_profile *profile; /* with its frames and stacks loaded */
    const uint32_t *matches;          /* for each function_id, a number that the two sides share */
    const char *label;                /* such as the file's name; any bytes */
    double scale;                     /* multiplies each weight: 1 / runs, or 1 / seconds */
};

struct sp_html_comparison {
    struct sp_html_side before, after;
    bool per_second;   /* the scales divide by seconds */
    const char *notes; /* lines to show above the graph, such as the verdict; may be NULL */
};

/* Programs are named without their arguments. The caller flushes `output`, and discards it after
 * an error. */
SP_MUST_CHECK struct sp_error *
sp_export_html_comparison(const struct sp_html_comparison *comparison, struct sp_output *output);
