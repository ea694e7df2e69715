/* The arrays of the json export, one for each public view of the database. They are written from
 * the profile and not by SQL, so that the filters apply to them. */
#pragma once

#include "formats/export/json/rows.h"

struct sp_json_export {
    const struct sp_profile *profile;
    struct sp_output *output;
    struct sp_buffer *out; /* the output's */
    bool has_row;          /* in the open array */
    /* By id: what the selected samples use; everything, if nothing was filtered out. */
    bool *stacks, *functions, *modules, *regions;
};

/* Closes the previous row, if any, and opens another. */
SP_MUST_CHECK struct sp_error *sp_json_next_row(struct sp_json_export *json);

/* Each writes the rows of one array. */
typedef struct sp_error *sp_json_view(struct sp_json_export *json);

/* tables.c */
sp_json_view sp_json_runs, sp_json_labels, sp_json_events, sp_json_processes, sp_json_threads,
    sp_json_modules, sp_json_functions, sp_json_diagnostics, sp_json_gaps, sp_json_regions;

/* samples.c */
sp_json_view sp_json_samples, sp_json_cpu_samples, sp_json_allocations, sp_json_waits,
    sp_json_stack_frames, sp_json_stacks, sp_json_function_totals, sp_json_outer_function_totals,
    sp_json_line_totals, sp_json_call_edges;

/* arguments.c */
sp_json_view sp_json_argument_values;
