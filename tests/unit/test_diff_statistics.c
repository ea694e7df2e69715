#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "analyze/diff/statistics.h"

enum {
    TRIALS = 2000
};

static unsigned short seed[3];

static int reseed(void **state)
{
    (void)state;
    seed[0] = 1, seed[1] = 2, seed[2] = 3;
    return 0;
}

static double normal(void)
{
    double radius = sqrt(-2 * log(1 - erand48(seed)));
    return radius * cos(2 * M_PI * erand48(seed));
}

static double poisson(double mean)
{
    if (mean > 500)
        return round(mean + sqrt(mean) * normal());
    int count = 0;
    for (double time = -log(1 - erand48(seed)); time < mean; count++)
        time -= log(1 - erand48(seed));
    return count;
}

/* Samples of weight 1, in runs whose true cost varies by the fraction `spread`. */
static struct sp_cost simulate(double samples, int runs, double spread)
{
    struct sp_cost cost = {0};
    for (int run = 0; run < runs; run++) {
        double count = poisson(samples * (1 + spread * normal()));
        sp_cost_add_run(&cost, count, count + (run == 0));
    }
    return cost;
}

struct experiment {
    double samples, growth, spread, limit;
    int runs_before, runs_after;
};

struct rates {
    double of_verdict[3], covered;
};

static struct rates repeat(struct experiment e)
{
    struct rates rates = {0};
    for (int trial = 0; trial < TRIALS; trial++) {
        struct sp_cost before = simulate(e.samples, e.runs_before, e.spread);
        struct sp_cost after = simulate(e.samples * e.growth, e.runs_after, e.spread);
        struct sp_change change = sp_compare_costs(&before, &after, 1);
        rates.of_verdict[sp_judge_change(&change, e.limit, 1)] += 1.0 / TRIALS;
        rates.covered +=
            (change.ratio_low <= e.growth && e.growth <= change.ratio_high) / (double)TRIALS;
    }
    return rates;
}

static void equal_costs_seldom_fail_even_a_gate_of_zero(void **state)
{
    (void)state;
    static const struct experiment experiments[] = {
        {5, 1, 0, 0, 1, 1},       {100, 1, 0, 0, 1, 1},    {5000, 1, 0, 0, 1, 1},
        {5000, 1, 0, 0, 3, 3},    {5000, 1, 0.1, 0, 2, 2}, {5000, 1, 0.1, 0, 5, 5},
        {5000, 1, 0.1, 0, 10, 2}, {5000, 1, 0.1, 0, 5, 1}, {5000, 1, 0.1, 0, 1, 5},
        {2, 1, 0, 0, 2, 2},       {5, 1, 0, 0, 3, 3},      {30, 1, 0, 0, 2, 2},
    };
    for (size_t i = 0; i < sizeof experiments / sizeof *experiments; i++)
        assert_true(repeat(experiments[i]).of_verdict[SP_VERDICT_FAIL] <= 0.05);
}

static void equal_costs_pass_with_enough_samples(void **state)
{
    (void)state;
    assert_true(repeat((struct experiment){5000, 1, 0, 5, 1, 1}).of_verdict[SP_VERDICT_PASS] >=
                0.99);
}

static void growth_of_a_fifth_fails_a_gate_of_five_percent(void **state)
{
    (void)state;
    assert_true(repeat((struct experiment){5000, 1.2, 0, 5, 1, 1}).of_verdict[SP_VERDICT_FAIL] >=
                0.95);
    assert_true(repeat((struct experiment){5000, 1.2, 0.03, 5, 5, 5}).of_verdict[SP_VERDICT_FAIL] >=
                0.95);
}

static void few_samples_do_not_let_a_regression_pass(void **state)
{
    (void)state;
    assert_true(repeat((struct experiment){20, 1.5, 0, 5, 1, 1}).of_verdict[SP_VERDICT_PASS] <=
                0.05);
}

static void intervals_hold_the_truth_nineteen_times_in_twenty(void **state)
{
    (void)state;
    assert_float_equal(repeat((struct experiment){2000, 1.5, 0, 0, 1, 1}).covered, 0.95, 0.02);
    assert_float_equal(repeat((struct experiment){5000, 0.7, 0.1, 0, 6, 6}).covered, 0.95, 0.02);
}

static void several_runs_give_welchs_interval(void **state)
{
    (void)state;
    struct sp_cost before = {0}, after = {0};
    for (int i = -1; i <= 1; i++) {
        sp_cost_add_run(&before, 100 + 3 * i, 0);
        sp_cost_add_run(&after, 120 + 3 * i, 0);
    }
    struct sp_change change = sp_compare_costs(&before, &after, 0);
    assert_float_equal(change.low, (20 - 2.7764 * sqrt(6)), 1e-3);
    assert_float_equal(change.high, (20 + 2.7764 * sqrt(6)), 1e-3);
}

static enum sp_verdict judge_exact(double before_value, double after_value, double limit)
{
    struct sp_cost before = {0}, after = {0};
    sp_cost_add_run(&before, before_value, 0);
    sp_cost_add_run(&after, after_value, 0);
    struct sp_change change = sp_compare_costs(&before, &after, 0);
    return sp_judge_change(&change, limit, 1);
}

static void exact_costs_are_judged_exactly(void **state)
{
    (void)state;
    assert_int_equal(judge_exact(1000, 1100, 10), SP_VERDICT_PASS);
    assert_int_equal(judge_exact(1000, 1101, 10), SP_VERDICT_FAIL);
    assert_int_equal(judge_exact(0, 1, 10), SP_VERDICT_FAIL);
    assert_int_equal(judge_exact(1000, 0, 0), SP_VERDICT_PASS);
    assert_int_equal(judge_exact(0, 0, 0), SP_VERDICT_PASS);
}

static void an_estimate_above_the_limit_never_passes(void **state)
{
    (void)state;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct sp_cost before = simulate(1000, 1 + trial % 3, 0.03);
        struct sp_cost after = simulate(1050, 1 + trial % 4, 0.03);
        struct sp_change change = sp_compare_costs(&before, &after, 1);
        if (after.mean > 1.0501 * before.mean)
            assert_int_not_equal(sp_judge_change(&change, 5, 1), SP_VERDICT_PASS);
    }
}

static void one_run_a_side_seldom_fails_on_a_noisy_machine(void **state)
{
    (void)state;
    int failures = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct sp_cost before = {0}, after = {0};
        sp_cost_add_run(&before, exp(0.16 * normal()), 0);
        sp_cost_add_run(&after, exp(0.16 * normal()), 0);
        struct sp_change change = sp_compare_costs(&before, &after, 0);
        if (sp_judge_change(&change, 0, SP_WIDEST_SPREAD_OF_RUNS) == SP_VERDICT_FAIL)
            failures++;
    }
    assert_true(failures <= TRIALS / 100);
}

static void tails_agree_with_the_tables(void **state)
{
    (void)state;
    static const double quantiles[][3] = {
        {12.7062, 1, 0.05}, {4.3027, 2, 0.05},    {2.2281, 10, 0.05},       {2.7500, 30, 0.01},
        {1.0, 1, 0.5},      {1.9623, 1000, 0.05}, {1.9600, INFINITY, 0.05}, {0, 5, 1},
    };
    for (size_t i = 0; i < sizeof quantiles / sizeof *quantiles; i++)
        assert_float_equal(sp_student_tails(quantiles[i][0], quantiles[i][1]), quantiles[i][2],
                           1e-4);
}

static void discoveries_allow_for_how_many_were_tested(void **state)
{
    (void)state;
    assert_true(sp_discovery_threshold((double[]){0.9, 0.02, 0.04, 0.001}, 4) == 0.02);
    assert_true(sp_discovery_threshold((double[]){0.9, 0.02, 0.5, 0.6}, 4) < 0);
    assert_true(sp_discovery_threshold(NULL, 0) < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(equal_costs_seldom_fail_even_a_gate_of_zero, reseed),
        cmocka_unit_test_setup(equal_costs_pass_with_enough_samples, reseed),
        cmocka_unit_test_setup(growth_of_a_fifth_fails_a_gate_of_five_percent, reseed),
        cmocka_unit_test_setup(few_samples_do_not_let_a_regression_pass, reseed),
        cmocka_unit_test_setup(intervals_hold_the_truth_nineteen_times_in_twenty, reseed),
        cmocka_unit_test_setup(an_estimate_above_the_limit_never_passes, reseed),
        cmocka_unit_test_setup(one_run_a_side_seldom_fails_on_a_noisy_machine, reseed),
        cmocka_unit_test(several_runs_give_welchs_interval),
        cmocka_unit_test(exact_costs_are_judged_exactly),
        cmocka_unit_test(tails_agree_with_the_tables),
        cmocka_unit_test(discoveries_allow_for_how_many_were_tested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
