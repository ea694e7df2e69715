/* How sure a difference between two sampled costs is. docs/diff.md gives the reasons. */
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

/* After against before, with 95% confidence intervals. */
struct sp_change {
    double before, after;
    double low, high;             /* of after - before */
    double ratio_low, ratio_high; /* of after / before; the upper one may be infinite */
    double p_value;               /* of so large a difference, if the true costs are equal */
};

/* Each side has a run at least. */
struct sp_change sp_compare_costs(const struct sp_cost *before, const struct sp_cost *after);

enum sp_verdict {
    SP_VERDICT_PASS,
    SP_VERDICT_FAIL,
    SP_VERDICT_UNKNOWN
};

/* Fails if the whole interval lies above the limit. Unknown if it reaches so far above that a gross
 * regression could hide in it. */
enum sp_verdict sp_judge_change(const struct sp_change *change, double limit_percent);

/* The largest p-value that counts as a discovery when many are looked at together, for a false
 * discovery rate of 5% (Benjamini and Hochberg); negative if none does. Sorts `p_values`. */
double sp_discovery_threshold(double *p_values, size_t count);

/* The chance that Student's t lies beyond +-t. `degrees` may be infinite. */
double sp_student_tails(double t, double degrees);
