#include "analyze/goroutine/evidence.h"
#include "tests/unit/support/check.h"

enum {
    FUNCTION = 1,
    DEPTH = 64,
    TID = 7,
    PERIOD_NS = 1000000,
    READ_DISTANCE_NS = 70000,
};

static struct sp_go_moment moment_of_sample(size_t index)
{
    return (struct sp_go_moment){TID, (index + 1) * PERIOD_NS};
}

static void add_read(struct sp_go_evidence *evidence, size_t index, int64_t offset_ns, char caller)
{
    struct sp_go_moment moment = moment_of_sample(index);
    moment.time_ns += (uint64_t)offset_ns;
    if (caller != '.')
        REQUIRE_OK(sp_go_evidence_add(evidence, FUNCTION,
                                      (struct sp_go_frame){(uint32_t)caller, DEPTH}, moment));
}

/* Each sample has a letter in both texts: the caller that its read found, or a dot for none. */
static void add_batch(struct sp_go_evidence *evidence, const char *before, const char *after)
{
    assert_int_equal(strlen(before), strlen(after));
    sp_go_evidence_begin(evidence);
    for (size_t i = 0; before[i]; i++) {
        add_read(evidence, i, -READ_DISTANCE_NS, before[i]);
        add_read(evidence, i, READ_DISTANCE_NS, after[i]);
    }
    sp_go_evidence_end(evidence);
}

static void assert_callers(const struct sp_go_evidence *evidence, const char *expected)
{
    char found[128] = {0};
    for (size_t i = 0; expected[i]; i++)
        found[i] = (char)(sp_go_caller_at(evidence, FUNCTION, DEPTH, moment_of_sample(i)) ?: '.');
    assert_string_equal(found, expected);
}

static void test_a_sole_caller_must_be_seen_at_several_moments(void **state)
{
    add_batch(*state, "a...a.", "a...a.");
    assert_callers(*state, "......");
    add_batch(*state, "......", "..a...");
    assert_callers(*state, "aaaaaa");
}

static void test_one_sighting_of_another_caller_ends_that(void **state)
{
    add_batch(*state, "aaaaaaaaaaaaaaaaaaaa", "aaaaaaaaaaaaaaaaaaaa");
    add_batch(*state, "......", "..b...");
    assert_callers(*state, "......");
}

static void test_another_depth_is_another_place(void **state)
{
    add_batch(*state, "aaaaaa", "aaaaaa");
    assert_int_equal(sp_go_caller_at(*state, FUNCTION, DEPTH + 8, moment_of_sample(2)), 0);
}

static void test_only_the_sample_at_a_change_of_caller_is_in_doubt(void **state)
{
    add_batch(*state, "aaaaaaaaabbbbbbbbaaaaaaaa", "aaaaaaaabbbbbbbbbaaaaaaaa");
    assert_callers(*state, "aaaaaaaa.bbbbbbbbaaaaaaaa");
}

static void test_neighbours_serve_a_sample_without_reads(void **state)
{
    add_batch(*state, "aaaaaa..aaaaaa.bbbbbbbb.bbbbbbb.", "aaaaaa..aaaaaa.bbbbbbbb.bbbbbbb.");
    assert_callers(*state, "aaaaaaaaaaaaaa.bbbbbbbbbbbbbbbb.");
}

static void test_other_threads_are_no_neighbours(void **state)
{
    add_batch(*state, "aaaaaaaaaaaabbbbbbbbbbbb", "aaaaaaaaaaaabbbbbbbbbbbb");
    struct sp_go_moment moment = moment_of_sample(5);
    moment.tid++;
    assert_int_equal(sp_go_caller_at(*state, FUNCTION, DEPTH, moment), 0);
}

static void test_a_caller_that_one_read_alone_finds_discredits_the_neighbours(void **state)
{
    add_batch(*state, "aaaaaaaaaaaaaaaaaaaaaaaa", "aaaaaaaaaaaabaaaaaaaaaaa");
    assert_callers(*state, "........................");
}

/* The reads after the samples alone would show two long turns. */
static void test_a_program_in_step_with_the_samples_is_not_believed(void **state)
{
    add_batch(*state, "aaaaaaaaaaaaaaaabbbbbbbbbbbbbbbb", "aaaaaaaaaaaabbbbbbbbbbbbbbbbbbbb");
    assert_callers(*state, "................................");
}

static void test_a_long_calm_past_does_not_hide_quick_turns(void **state)
{
    for (int i = 0; i < 1000; i++)
        add_batch(*state, "aaaaaaaaaaaabbbbbbbbbbbb", "aaaaaaaaaaaabbbbbbbbbbbb");
    add_batch(*state, "aaaabaaaaaaaaabaaaaaaaaa", "aaaaaaaaabaaaaaaaaabaaaa");
    assert_callers(*state, "........................");
}

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct sp_go_evidence));
    return *state ? 0 : -1;
}

static int tear_down(void **state)
{
    sp_go_evidence_free(*state);
    free(*state);
    return 0;
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_sole_caller_must_be_seen_at_several_moments),
        TEST(test_one_sighting_of_another_caller_ends_that),
        TEST(test_another_depth_is_another_place),
        TEST(test_only_the_sample_at_a_change_of_caller_is_in_doubt),
        TEST(test_neighbours_serve_a_sample_without_reads),
        TEST(test_other_threads_are_no_neighbours),
        TEST(test_a_caller_that_one_read_alone_finds_discredits_the_neighbours),
        TEST(test_a_program_in_step_with_the_samples_is_not_believed),
        TEST(test_a_long_calm_past_does_not_hide_quick_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
