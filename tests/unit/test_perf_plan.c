#include "tests/unit/support/check.h"

#include "recorder/backend/perf/plan.h"

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
    PER_CPU_ALLOWANCE = 516 * KIB,
};

static struct sp_ring_plan plan_for(uint64_t cpus, uint64_t budget, uint64_t rate, uint32_t stack)
{
    struct sp_ring_plan plan;
    assert_true(sp_plan_rings(
        &(struct sp_ring_request){cpus, 4096, budget, rate, stack, false, true, false}, &plan));
    return plan;
}

static void an_ordinary_user_of_a_small_machine_gets_the_whole_copy(void **state)
{
    (void)state;
    struct sp_ring_plan plan = plan_for(2, 2 * PER_CPU_ALLOWANCE + 8 * MIB, 999, 0);
    assert_int_equal(plan.stack_size, 65528);
    assert_int_equal(plan.sample_ring, 4 * MIB);
    assert_false(plan.stack_is_short || plan.ring_is_short);
    assert_int_equal(plan.sideband_ring, 256 * KIB);
    assert_int_equal(plan.switch_ring, 128 * KIB);
    assert_int_equal(plan.shed_stack_size, 2 * KIB);
}

static void on_64_and_256_cpus_the_copy_shrinks_to_fit(void **state)
{
    (void)state;
    static const struct {
        uint64_t cpus, memlock, ring, stack_size;
    } cases[] = {
        {64, 8 * MIB, 512 * KIB, 32768},   {64, 64 * KIB, 256 * KIB, 16384},
        {256, 16 * MIB, 512 * KIB, 32768}, {256, 8 * MIB, 256 * KIB, 16384},
        {256, 0, 256 * KIB, 16384},
    };
    for (size_t i = 0; i < SP_COUNT_OF(cases); i++) {
        uint64_t budget = cases[i].cpus * PER_CPU_ALLOWANCE + cases[i].memlock;
        struct sp_ring_plan plan = plan_for(cases[i].cpus, budget, 999, 0);
        assert_int_equal(plan.sample_ring, cases[i].ring);
        assert_int_equal(plan.stack_size, cases[i].stack_size);
        assert_true(plan.stack_is_short);
        assert_true(plan.switch_ring >= 16 * KIB);
    }
}

static void roots_rings_follow_the_rate_within_the_budget(void **state)
{
    (void)state;
    assert_int_equal(plan_for(64, UINT64_C(8) << 30, 999, 0).sample_ring, 4 * MIB);
    assert_int_equal(plan_for(64, UINT64_C(8) << 30, 20000, 0).sample_ring, 64 * MIB);
    assert_int_equal(plan_for(256, UINT64_C(8) << 30, 20000, 0).sample_ring, 16 * MIB);
}

static void batches_are_larger_only_where_the_ring_leaves_as_much_time(void **state)
{
    (void)state;
    static const struct {
        uint64_t budget, rate, ring, wake_bytes;
    } cases[] = {
        {1024 * MIB, 999, 8 * MIB, 4 * MIB},
        {1024 * MIB, 99, 2 * MIB, 1 * MIB},
        {1024 * MIB, 20000, 64 * MIB, 16 * MIB},
        {9 * MIB, 999, 4 * MIB, 1 * MIB},
    };
    for (size_t i = 0; i < SP_COUNT_OF(cases); i++) {
        struct sp_ring_request request = {.cpus = 2,
                                          .page_size = 4096,
                                          .budget = cases[i].budget,
                                          .samples_per_second = cases[i].rate,
                                          .switch_ring = true,
                                          .may_batch = true};
        struct sp_ring_plan plan;
        assert_true(sp_plan_rings(&request, &plan));
        assert_int_equal(plan.sample_ring, cases[i].ring);
        assert_int_equal(plan.wake_bytes, cases[i].wake_bytes);
        assert_true(plan.locked <= cases[i].budget);
    }
}

static void a_chosen_size_stays_while_a_few_samples_fit(void **state)
{
    (void)state;
    assert_int_equal(plan_for(64, 64 * PER_CPU_ALLOWANCE, 999, 65528).stack_size, 65528);
    assert_int_equal(plan_for(1, 100 * KIB, 999, 65528).stack_size, 16384);
}

static void every_plan_is_one_that_the_kernel_takes(void **state)
{
    (void)state;
    for (uint64_t page = 4096; page <= 65536; page *= 4)
        for (uint64_t cpus = 1; cpus <= 256; cpus *= 4)
            for (uint64_t budget = 1; budget < UINT64_C(1) << 36; budget += budget / 7 + 1) {
                struct sp_ring_request request = {
                    cpus, page, budget, 4000, 0, budget % 2, budget % 2 == 0, budget % 3 == 0};
                struct sp_ring_plan plan;
                if (!sp_plan_rings(&request, &plan)) {
                    assert_true(budget / cpus < 2 * (page + SP_MAX(page, 16384)));
                    continue;
                }
                assert_true(plan.locked <= budget);
                assert_int_equal(__builtin_popcountll(plan.sample_ring), 1);
                assert_int_equal(__builtin_popcountll(plan.sideband_ring), 1);
                assert_true(__builtin_popcountll(plan.switch_ring) <= 1);
                assert_int_equal(plan.switch_ring % page, 0);
                assert_true(plan.sample_ring >= page && plan.sideband_ring >= page);
                assert_true(plan.stack_size && plan.stack_size % 8 == 0);
                assert_true(plan.sample_ring >= 15 * (uint64_t)plan.stack_size);
            }
}

static void descriptors_follow_threads_cpus_and_events(void **state)
{
    (void)state;
    assert_null(sp_check_descriptors(64, 1, 1, 1024));
    assert_null(sp_check_descriptors(64, 500, 1, 65536));
    assert_null(sp_check_descriptors(256, 500, 2, 524288));
    assert_in_range(sp_plan_descriptors(256, 1, 1), 5 * 256, 6 * 256);
    SP_AUTO(sp_error_destroy) struct sp_error *error = sp_check_descriptors(256, 500, 1, 65536);
    assert_non_null(error);
    assert_non_null(strstr(error->message, "500 threads on 256 CPUs needs 256800 descriptors"));
    assert_non_null(strstr(error->message, "--cgroup"));
}

static void offline_cpus_leave_holes_in_the_list(void **state)
{
    (void)state;
    SP_AUTO_VECTOR struct sp_cpus cpus = {0};
    assert_null(sp_parse_cpu_list("0,2-4,255\n", &cpus));
    static const uint32_t expected[] = {0, 2, 3, 4, 255};
    assert_int_equal(cpus.count, SP_COUNT_OF(expected));
    assert_memory_equal(cpus.items, expected, sizeof expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ordinary_user_of_a_small_machine_gets_the_whole_copy),
        cmocka_unit_test(on_64_and_256_cpus_the_copy_shrinks_to_fit),
        cmocka_unit_test(roots_rings_follow_the_rate_within_the_budget),
        cmocka_unit_test(batches_are_larger_only_where_the_ring_leaves_as_much_time),
        cmocka_unit_test(a_chosen_size_stays_while_a_few_samples_fit),
        cmocka_unit_test(every_plan_is_one_that_the_kernel_takes),
        cmocka_unit_test(descriptors_follow_threads_cpus_and_events),
        cmocka_unit_test(offline_cpus_leave_holes_in_the_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
