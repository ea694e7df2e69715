#include "tests/unit/support/check.h"

#include "recorder/backend/perf/coverage.h"
#include "recorder/backend/perf/multiplexing.h"
#include "recorder/backend/perf/shedding.h"

enum {
    US = 1000,
    MS = 1000 * US,
    START = 1000 * MS,
    MOST_THREADS = 8,
};

struct scenario {
    struct sp_coverage coverage;
    uint64_t reported[MOST_THREADS][SP_UNSAMPLED_CAUSE_COUNT]; /* by tid */
};

static void begin(struct scenario *scenario)
{
    *scenario = (struct scenario){0};
    assert_null(sp_coverage_init(&scenario->coverage, 2, MS));
    SP_FOR_EACH (cpu, &scenario->coverage.cpus)
        cpu->cause = SP_UNSAMPLED_KERNEL;
}

static void collect(struct scenario *scenario)
{
    struct sp_record record;
    while (sp_coverage_next(&scenario->coverage, &record)) {
        assert_true(record.time_ns - record.unsampled.start_ns >= record.unsampled.weight);
        scenario->reported[record.tid][record.unsampled.cause] += record.unsampled.weight;
    }
}

static void observe(struct scenario *scenario, size_t cpu, uint32_t tid, uint64_t time_ns,
                    struct sp_record record)
{
    record.pid = record.tid = tid;
    record.time_ns = START + time_ns;
    assert_null(sp_coverage_observe(&scenario->coverage, cpu, &record));
    collect(scenario);
}

static void end(struct scenario *scenario, uint64_t time_ns)
{
    assert_null(sp_coverage_advance(&scenario->coverage, START + time_ns, true));
    collect(scenario);
    sp_coverage_free(&scenario->coverage);
}

static const struct sp_record arrives = {.type = SP_RECORD_SWITCH};
static const struct sp_record leaves = {.type = SP_RECORD_SWITCH,
                                        .context_switch.flags = SP_SWITCH_OUT};
static const struct sp_record sample = {.type = SP_RECORD_SAMPLE, .sample.weight = MS};
static const struct sp_record exits = {.type = SP_RECORD_EXIT, .task.parent_pid = 1};

static void only_the_periods_without_a_sample_are_reported(void **state)
{
    (void)state;
    struct scenario scenario;
    begin(&scenario);
    observe(&scenario, 0, 1, 0, arrives);
    for (uint64_t tick = 1; tick <= 100; tick++) {
        if (tick % 4)
            observe(&scenario, 0, 1, tick * MS + tick % 3 * 100 * US, sample);
    }
    observe(&scenario, 0, 1, 101 * MS, sample);
    end(&scenario, 101 * MS);
    assert_int_equal(scenario.reported[1][SP_UNSAMPLED_KERNEL], 25 * MS);
    assert_int_equal(scenario.reported[1][SP_UNSAMPLED_SHORT_TASKS], 0);
}

static void a_thread_leaves_an_unfinished_period_on_each_cpu(void **state)
{
    (void)state;
    struct scenario scenario;
    begin(&scenario);
    observe(&scenario, 0, 2, 0, arrives);
    observe(&scenario, 0, 2, 900 * US, leaves);
    observe(&scenario, 1, 2, 5 * MS, arrives);
    observe(&scenario, 1, 2, 5900 * US, exits);
    observe(&scenario, 0, 1, 6100 * US, arrives);
    observe(&scenario, 0, 1, 6100 * US, leaves);
    end(&scenario, 50 * MS);
    assert_int_equal(scenario.reported[2][SP_UNSAMPLED_SHORT_TASKS], 1800 * US);
    assert_int_equal(scenario.reported[2][SP_UNSAMPLED_KERNEL], 0);
    assert_int_equal(scenario.reported[2][SP_UNSAMPLED_EXIT], 200 * US);
}

static void a_timer_that_threads_share_leaves_nothing_unsampled(void **state)
{
    (void)state;
    struct scenario scenario;
    begin(&scenario);
    for (uint64_t start = 0; start < 100 * MS; start += MS) {
        observe(&scenario, 0, 1, start, arrives);
        observe(&scenario, 0, 1, start + 500 * US, leaves);
        observe(&scenario, 0, 2, start + 500 * US, arrives);
        observe(&scenario, 0, 2, start + MS, sample);
        observe(&scenario, 0, 2, start + MS, leaves);
    }
    end(&scenario, 100 * MS);
    static const uint64_t nothing[MOST_THREADS][SP_UNSAMPLED_CAUSE_COUNT];
    assert_memory_equal(scenario.reported, nothing, sizeof nothing);
}

static void a_thread_whose_switch_was_lost_is_not_charged_for_sleeping(void **state)
{
    (void)state;
    struct scenario scenario;
    begin(&scenario);
    observe(&scenario, 0, 1, 0, arrives);
    sp_coverage_forget_cpu(&scenario.coverage, 0);
    observe(&scenario, 0, 1, MS, sample);
    end(&scenario, 100 * MS);
    assert_int_equal(scenario.reported[1][SP_UNSAMPLED_KERNEL], 0);
}

static void a_multiplexed_event_is_scaled_by_its_latest_share(void **state)
{
    (void)state;
    struct sp_multiplexing multiplexing = {0};
    assert_int_equal(sp_multiplexing_scale(&multiplexing, 1000), 1000);
    sp_multiplexing_update(&multiplexing, 100 * MS, 25 * MS);
    assert_int_equal(sp_multiplexing_scale(&multiplexing, 1000), 4000);
    sp_multiplexing_update(&multiplexing, 200 * MS + 50 * US, 125 * MS);
    assert_int_equal(sp_multiplexing_scale(&multiplexing, 1000), 1000);
}

static void stacks_are_shed_under_lasting_overload_and_not_for_one_brief_loss(void **state)
{
    (void)state;
    struct sp_shedding shedding = {.ring_ns = 64 * MS};
    uint64_t now_ns = 10 * (uint64_t)START;
    assert_false(sp_shedding_update(&shedding, now_ns, 130 * MS, true));
    assert_true(sp_shedding_update(&shedding, now_ns + 130 * MS, 130 * MS, true));
    assert_true(shedding.is_on);
    for (int second = 1; second <= 5; second++)
        assert_false(sp_shedding_update(&shedding, now_ns += 1100 * MS, 500 * MS, false));
    assert_true(sp_shedding_update(&shedding, now_ns + 2100 * (uint64_t)MS, 10 * MS, false));
    assert_false(shedding.is_on);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_periods_without_a_sample_are_reported),
        cmocka_unit_test(a_thread_leaves_an_unfinished_period_on_each_cpu),
        cmocka_unit_test(a_timer_that_threads_share_leaves_nothing_unsampled),
        cmocka_unit_test(a_thread_whose_switch_was_lost_is_not_charged_for_sleeping),
        cmocka_unit_test(a_multiplexed_event_is_scaled_by_its_latest_share),
        cmocka_unit_test(stacks_are_shed_under_lasting_overload_and_not_for_one_brief_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
