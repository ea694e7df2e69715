/* What changed between two profiles. docs/diff.md gives the rules. */
#pragma once

#include "analyze/query/selection.h"
#include "analyze/report/pairing.h"
#include "analyze/report/statistics.h"

struct sp_side {
    const char *name;
    const struct sp_profile *profile; /* with its stacks loaded, and one event name selected */
    const struct sp_database *database;
};

struct sp_comparison_options {
    const struct sp_filter *filter;
    bool per_second;
    bool by_total; /* compare functions with what they call, and not their own code alone */
    bool gated;
    double limit_percent;
};

struct sp_function_change {
    const struct sp_paired_function *function;
    struct sp_change change;
    bool significant; /* allowing for how many functions were compared */
};

struct sp_comparison {
    struct sp_side sides[SP_SIDES];
    struct sp_comparison_options options;

    const struct sp_profile_event *event;
    size_t runs[SP_SIDES];
    bool same_runs; /* on both sides */
    int64_t samples[SP_SIDES];
    double seconds[SP_SIDES]; /* recorded within the filters' window, over all runs */
    struct sp_change whole;
    struct sp_pairing pairing;
    SP_VECTOR(struct sp_function_change) functions; /* significant first, then by size */
    struct sp_buffer doubt;  /* why the recordings cannot be judged, as a C string; else empty */
    enum sp_verdict verdict; /* if gated */
};

/* Set `sides` and `options`, and zero the rest. It needs freeing after a failure too. */
SP_MUST_CHECK struct sp_error *sp_compare(struct sp_comparison *comparison);
void sp_comparison_free(struct sp_comparison *comparison);
