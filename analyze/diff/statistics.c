#include "analyze/diff/statistics.h"

#include <math.h>
#include <stdlib.h>

#include "formats/base/macros.h"

#define ERROR_RATE 0.05
#define NORMAL_CRITICAL_VALUE 1.959964
#define GROSS_REGRESSION 1.25

void sp_cost_add_run(struct sp_cost *cost, double value, double sampling_variance)
{
    double deviation = value - cost->mean;
    cost->runs++;
    cost->mean += deviation / (double)cost->runs;
    cost->squared_deviations += deviation * (value - cost->mean);
    cost->sampling_variance += sampling_variance;
}

/* The regularized incomplete beta function, by its continued fraction (DLMF 8.17.22). */
static double incomplete_beta(double x, double a, double b)
{
    if (x <= 0)
        return 0;
    if (x >= 1)
        return 1;
    if (x > (a + 1) / (a + b + 2))
        return 1 - incomplete_beta(1 - x, b, a);
    double tail = 0;
    for (int m = 40; m >= 0; m--) {
        tail = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)) / (1 + tail);
        if (m)
            tail = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / (1 + tail);
    }
    double log_front = lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x);
    return exp(log_front) / a / (1 + tail);
}

double sp_student_tails(double t, double degrees)
{
    if (degrees > 1000)
        return erfc(fabs(t) / M_SQRT2);
    return incomplete_beta(degrees / (degrees + t * t), degrees / 2, 0.5);
}

static double critical_value(double degrees)
{
    /* No t distribution is narrower than the normal one, or wider than with one degree. */
    double low = NORMAL_CRITICAL_VALUE, high = 13;
    while (degrees <= 1000 && high - low > 1e-4) {
        double middle = (low + high) / 2;
        if (sp_student_tails(middle, degrees) > ERROR_RATE)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* The variances of the two means, from one source of noise. */
struct noise {
    double before, after, degrees;
    enum sp_method method;
};

static double spread(const struct sp_cost *cost)
{
    return cost->squared_deviations / (double)(cost->runs - 1);
}

/* Student: both sides vary alike, so a side with few runs, or one, learns from the other. */
static struct noise pooled_noise(const struct sp_cost *before, const struct sp_cost *after)
{
    double n = (double)before->runs, m = (double)after->runs, degrees = n + m - 2;
    double variance = (before->squared_deviations + after->squared_deviations) / degrees;
    return (struct noise){variance / n, variance / m, degrees, SP_METHOD_STUDENT};
}

/* Welch: each side varies in its own way. */
static struct noise separate_noise(const struct sp_cost *before, const struct sp_cost *after)
{
    double n = (double)before->runs, m = (double)after->runs;
    struct noise noise = {spread(before) / n, spread(after) / m, INFINITY, SP_METHOD_WELCH};
    double sum = noise.before + noise.after;
    if (sum > 0)
        noise.degrees =
            1 / (pow(noise.before / sum, 2) / (n - 1) + pow(noise.after / sum, 2) / (m - 1));
    return noise;
}

/* Fieller's interval: the ratios r for which top - r * bottom is within its noise of 0. The two
 * margins are squared. */
static double least_ratio(double top, double top_margin, double bottom, double bottom_margin)
{
    double clearance = top * top - top_margin;
    if (clearance <= 0)
        return 0;
    return clearance /
           (top * bottom + sqrt(top_margin * bottom * bottom + bottom_margin * clearance));
}

/* Widens `change` to cover this noise too. */
static void cover(struct sp_change *change, struct noise noise)
{
    double critical = critical_value(noise.degrees), difference = change->after - change->before;
    double error = sqrt(noise.before + noise.after);
    if (difference + critical * error >= change->high)
        change->method = noise.method;
    change->low = fmin(change->low, difference - critical * error);
    change->high = fmax(change->high, difference + critical * error);

    if (error == 0 && difference == 0) {
        change->ratio_low = fmin(change->ratio_low, 1);
        change->ratio_high = fmax(change->ratio_high, 1);
        change->p_value = 1;
        return;
    }
    double before = critical * critical * noise.before, after = critical * critical * noise.after;
    change->ratio_low =
        fmin(change->ratio_low, least_ratio(change->after, after, change->before, before));
    change->ratio_high =
        fmax(change->ratio_high, 1 / least_ratio(change->before, before, change->after, after));

    if (error > 0)
        change->p_value =
            fmax(change->p_value, sp_student_tails(difference / error, noise.degrees));
}

struct sp_change sp_compare_costs(const struct sp_cost *before, const struct sp_cost *after,
                                  double sample_variance)
{
    struct sp_change change = {
        .before = before->mean,
        .after = after->mean,
        .low = INFINITY,
        .high = -INFINITY,
        .ratio_low = INFINITY,
    };
    double n = (double)before->runs, m = (double)after->runs;
    if (n > 1 && m > 1) {
        /* Costs come in whole samples, so runs can agree exactly by luck. */
        cover(&change, (struct noise){sample_variance / n, sample_variance / m, INFINITY,
                                      SP_METHOD_ONE_SAMPLE});
        cover(&change, pooled_noise(before, after));
        cover(&change, separate_noise(before, after));
        return change;
    }
    cover(&change,
          (struct noise){before->sampling_variance / (n * n), after->sampling_variance / (m * m),
                         INFINITY, SP_METHOD_SAMPLING});
    if (n > 1 || m > 1)
        cover(&change, pooled_noise(before, after));
    return change;
}

struct sp_change sp_allow_for_spread(struct sp_change change, double factor)
{
    change.low -= change.after - change.after / factor;
    change.high += change.after * factor - change.after;
    change.ratio_low /= factor;
    change.ratio_high *= factor;
    return change;
}

bool sp_exceeds_limit(double before, double after, double limit_percent)
{
    /* Rounding must not carry a cost that is exactly at the limit over it. */
    return after > before * (1 + limit_percent / 100) * (1 + 1e-12);
}

enum sp_verdict sp_judge_change(const struct sp_change *change, double limit_percent,
                                double assumed_spread)
{
    if (sp_exceeds_limit(1, change->ratio_low / assumed_spread, limit_percent))
        return SP_VERDICT_FAIL;
    if (sp_exceeds_limit(change->before, change->after, limit_percent) ||
        sp_exceeds_limit(GROSS_REGRESSION, change->ratio_high, limit_percent))
        return SP_VERDICT_UNKNOWN;
    return SP_VERDICT_PASS;
}

static int compare_doubles(const void *a, const void *b)
{
    return SP_COMPARE(*(const double *)a, *(const double *)b);
}

double sp_discovery_threshold(double *p_values, size_t count)
{
    if (count)
        qsort(p_values, count, sizeof *p_values, compare_doubles);
    for (size_t rank = count; rank; rank--)
        if (p_values[rank - 1] <= ERROR_RATE * (double)rank / (double)count)
            return p_values[rank - 1];
    return -1;
}
