/* How sure a difference between two sampled costs is. Noise comes from sampling and from the spread
 * between runs; each source that can be measured gives an interval, and the result covers them all.
 * This is arithmetic alone, and knows no profile. docs/diff.md gives the reasons. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* One cost, over the runs of one side. Zeroed, it has no runs. */
struct sp_cost {
    size_t runs;
    double mean;
    double squared_deviations; /* of the runs from their mean */
    double sampling_variance;  /* summed over the runs */
};

/* For independent samples, `sampling_variance` is the sum of their squared weights. */
void sp_cost_add_run(struct sp_cost *cost, double value, double sampling_variance);

/* Where an interval comes from. */
enum sp_method {
    SP_METHOD_SAMPLING,   /* the variance that the runs were added with */
    SP_METHOD_ONE_SAMPLE, /* the runs agree more closely than one sample can tell */
    SP_METHOD_STUDENT,
    SP_METHOD_WELCH,
};

/* After against before, with 95% confidence intervals. */
struct sp_change {
    double before, after;
    double low, high;             /* of after - before */
    double ratio_low, ratio_high; /* of after / before; the upper one may be infinite */
    double p_value;               /* of so large a difference, if the true costs are equal */
    enum sp_method method;        /* the one that gave the widest interval */
};

/* Each side has a run at least. With several on both, their spread decides, though no run is taken
 * to be more exact than `sample_variance`, which is that of one sample. */
struct sp_change sp_compare_costs(const struct sp_cost *before, const struct sp_cost *after,
                                  double sample_variance);

/* The same work can take this many times as long in one run as in another: a core may be shared, or
 * its clock lower. Where runs vary by 16%, one pair in 150 grows by more. */
#define SP_WIDEST_SPREAD_OF_RUNS 1.75

/* The intervals, if one run may take `factor` times as much as another for the same work. */
struct sp_change sp_allow_for_spread(struct sp_change change, double factor);

enum sp_verdict {
    SP_VERDICT_PASS,
    SP_VERDICT_FAIL,
    SP_VERDICT_UNKNOWN
};

/* Whether the estimate, after / before, is over the limit. */
bool sp_exceeds_limit(double before, double after, double limit_percent);

/* Fails if the whole interval lies above the limit, even after sp_allow_for_spread. Passes if the
 * estimate is within the limit, and the interval leaves no room for a gross regression. */
enum sp_verdict sp_judge_change(const struct sp_change *change, double limit_percent,
                                double assumed_spread);

/* The largest p-value that counts as a discovery when many are looked at together, for a false
 * discovery rate of 5% (Benjamini and Hochberg); negative if none does. Sorts `p_values`. */
double sp_discovery_threshold(double *p_values, size_t count);

/* The chance that Student's t lies beyond +-t. `degrees` may be infinite. */
double sp_student_tails(double t, double degrees);
