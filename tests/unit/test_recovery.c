#include <ctype.h>

#include "analyze/unwind/calls.h"
#include "analyze/unwind/recovery.h"
#include "tests/unit/support/check.h"

enum {
    TOP = 0x100000,
    FRAME_SIZE = 0x100,
    TID = 7,
};

struct test_batch {
    struct sp_recovery *recovery;
    struct sp_walk walk;
    size_t samples;
};

/* These three stand in for calls.c, as the sites here have no code. The digits are one function. */
struct sp_error *sp_function_of_site(struct sp_calls *calls, uint32_t site, uint64_t *function)
{
    (void)calls;
    *function = isdigit((int)site) ? '0' : site;
    return NULL;
}

struct sp_error *sp_judge_call(struct sp_calls *calls, uint32_t caller, uint32_t callee,
                               enum sp_call_verdict *verdict)
{
    (void)calls, (void)caller, (void)callee;
    *verdict = SP_CALL_MAY_LEAD_HERE;
    return NULL;
}

void sp_calls_free(struct sp_calls *calls)
{
    (void)calls;
}

/* A letter is a site, and its place from the root gives its stack pointer. A dot is a frame that
 * lies beyond the copy. */
static void add(struct test_batch *batch, uint32_t tid, const char *frames, size_t times)
{
    static const struct sp_process_snapshot process = {.process_id = 1, .arch = SP_ARCH_X86_64};
    struct sp_walk *walk = &batch->walk;
    walk->depth = 0;
    walk->ending = frames[0] == '.' ? SP_END_STACK_SIZE : SP_END_COMPLETE;
    for (size_t place = strlen(frames); place-- && frames[place] != '.'; walk->depth++) {
        walk->sites[walk->depth] = (uint32_t)frames[place];
        walk->stack_pointers[walk->depth] = TOP - place * FRAME_SIZE;
    }
    for (size_t i = 0; i < times; i++, batch->samples++) {
        const struct sp_address_space space = {&process, 1 + batch->samples, NULL};
        const struct sp_sample_record record = {0};
        REQUIRE_OK(sp_recovery_add(batch->recovery, &space, tid, &record, walk, batch->samples));
    }
}

/* What the one cut stack gains, root first, with a question mark for missing frames. */
static void expect(struct test_batch *batch, const char *expected, bool is_whole)
{
    struct sp_recovered_stacks recovered = {0};
    REQUIRE_OK(sp_recovery_solve(batch->recovery, &recovered));
    char text[16] = "";
    for (size_t i = 0; i < recovered.sites.count; i++) {
        uint32_t site = recovered.sites.items[recovered.sites.count - 1 - i];
        text[i] = (char)(site == SP_MISSING_FRAMES ? '?' : site);
    }
    assert_string_equal(text, expected);
    assert_int_equal(recovered.stacks.count && recovered.stacks.items[0].is_whole, is_whole);
    sp_vector_free(&recovered.stacks);
    sp_vector_free(&recovered.sites);
}

static void test_neighbours_that_agree_give_the_callers(void **state)
{
    add(*state, TID, "abcx", 2);
    add(*state, TID, "..cde", 1);
    add(*state, TID, "abcy", 2);
    expect(*state, "ab", true);
}

static void test_neighbours_on_one_side_prove_nothing(void **state)
{
    add(*state, TID, "abcx", 30);
    add(*state, TID, "..cde", 1);
    expect(*state, "", false);
}

static void test_other_threads_prove_nothing(void **state)
{
    add(*state, TID + 1, "abcx", 30);
    add(*state, TID, "..cde", 1);
    add(*state, TID + 1, "abcx", 30);
    expect(*state, "", false);
}

static void test_neighbours_that_differ_give_only_their_common_root(void **state)
{
    add(*state, TID, "abcx", 30);
    add(*state, TID, "..cde", 1);
    add(*state, TID, "aBcx", 30);
    expect(*state, "a?", false);
}

static void test_a_restless_frame_is_not_believed(void **state)
{
    for (int turn = 0; turn < 8; turn++) {
        add(*state, TID, "aBcx", 1);
        add(*state, TID, "abcx", 1);
    }
    add(*state, TID, "..cde", 1);
    add(*state, TID, "abcx", 1);
    expect(*state, "a?", false);
}

static void test_fibers_with_other_roots_give_none(void **state)
{
    add(*state, TID, "abx", 30);
    add(*state, TID, "....de", 1);
    add(*state, TID, "fgx", 30);
    expect(*state, "", false);
}

static void test_other_sites_of_a_function_give_its_sole_caller(void **state)
{
    add(*state, TID, "ab1x", 4);
    add(*state, TID, "..2de", 1);
    add(*state, TID, "ab3x", 4);
    expect(*state, "ab", true);
}

static void test_other_sites_with_other_callers_give_none(void **state)
{
    add(*state, TID, "ab1x", 4);
    add(*state, TID, "..2de", 1);
    add(*state, TID, "ab1x", 4);
    add(*state, TID, "aB3x", 1);
    expect(*state, "", false);
}

static void test_other_sites_far_away_give_only_the_root(void **state)
{
    add(*state, TID, "ab1x", 8);
    add(*state, TID, "ax", 40);
    add(*state, TID, "..2de", 1);
    add(*state, TID, "ax", 40);
    add(*state, TID, "ab1x", 8);
    expect(*state, "a?", false);
}

static int set_up(void **state)
{
    struct test_batch *batch = calloc(1, sizeof *batch);
    REQUIRE_OK(sp_recovery_create(NULL, &batch->recovery));
    *state = batch;
    return 0;
}

static int tear_down(void **state)
{
    struct test_batch *batch = *state;
    sp_recovery_destroy(batch->recovery);
    free(batch);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_neighbours_that_agree_give_the_callers),
        cmocka_unit_test(test_neighbours_on_one_side_prove_nothing),
        cmocka_unit_test(test_other_threads_prove_nothing),
        cmocka_unit_test(test_neighbours_that_differ_give_only_their_common_root),
        cmocka_unit_test(test_a_restless_frame_is_not_believed),
        cmocka_unit_test(test_fibers_with_other_roots_give_none),
        cmocka_unit_test(test_other_sites_of_a_function_give_its_sole_caller),
        cmocka_unit_test(test_other_sites_with_other_callers_give_none),
        cmocka_unit_test(test_other_sites_far_away_give_only_the_root),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
