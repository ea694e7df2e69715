/* What changed between two profiles. The functions of the two sides are paired, each run's cost is
 * summed for the whole and for each function, and the runs give each change its interval. Costs are
 * absolute, and never shares. docs/diff.md gives the rules. */
#pragma once

#include "analyze/diff/pairing.h"
#include "analyze/diff/statistics.h"
#include "analyze/query/selection.h"

struct sp_side {
    const char *name;
    const struct sp_profile *profile; /* with its stacks loaded, and one event name selected */
    const struct sp_database *database;
    const struct sp_selection *selection;
    const struct sp_filter *filter; /* the comparison's, with this side's runs and window */
};

struct sp_comparison_options {
    const struct sp_filter *filter;
    bool per_second;
    bool has_windows;       /* a side has its own --from or --to */
    bool may_go_per_second; /* set `per_second` if the sides differ in length */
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
    bool same_runs;                                      /* on both sides */
    int64_t samples[SP_SIDES], unsampled_rows[SP_SIDES]; /* that pass the filters */
    double seconds[SP_SIDES]; /* recorded within the filters' window, over all runs */
    bool is_counted;          /* `whole` is the kernel's count of CPU time, and no sum of samples */
    bool is_exact;            /* every run has counted the event, and not sampled it */
    double assumed_spread;    /* a factor between runs, where nothing measures it; else 1 */
    struct sp_change whole;   /* without that factor */
    struct sp_pairing pairing;
    SP_VECTOR(struct sp_function_change) functions; /* significant first, then by size */
    /* Why the recordings cannot be judged, as a C string; else empty. */
    struct sp_buffer undecided_reason;
    enum sp_verdict verdict; /* if gated */
};

static inline bool sp_has_one_run_a_side(const struct sp_comparison *comparison)
{
    return comparison->runs[SP_BEFORE] == 1 && comparison->runs[SP_AFTER] == 1;
}

static inline bool sp_comparison_drops_samples(const struct sp_comparison *comparison)
{
    return comparison->options.has_windows || sp_filter_drops_samples(comparison->options.filter);
}

/* What turns a sum over the side's runs into a cost per run, or per second. */
static inline double sp_side_divisor(const struct sp_comparison *comparison, int side)
{
    if (comparison->options.per_second)
        return comparison->seconds[side];
    return (double)comparison->runs[side];
}

/* Whether the kernel's count of the run's CPU time is of just what was recorded. */
bool sp_run_is_counted(const struct sp_profile *profile, const struct sp_profile_run *run);

/* Set `sides` and `options`, and zero the rest. It needs freeing after a failure too. */
SP_MUST_CHECK struct sp_error *sp_compare(struct sp_comparison *comparison);
void sp_comparison_free(struct sp_comparison *comparison);
