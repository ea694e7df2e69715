#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "recorder/capture/scrub.h"
#include "recorder/target/tracker.h"

#define CODE UINT64_C(0x555555554000)
#define LOW_CODE UINT64_C(0x400000)
#define STACK UINT64_C(0x7ffd12340000)
#define HEAP UINT64_C(0x555555700000)
#define SP_NUMBER sp_arch_sp(SP_ARCH_HOST)
#define PC_NUMBER sp_arch_pc(SP_ARCH_HOST)

struct fixture {
    struct sp_scrubber *scrubber;
    struct sp_tracked_file file;
    struct sp_tracked_process process;
    struct sp_sample_record sample;
};

static void map_code(struct fixture *fixture, uint64_t start, uint64_t size)
{
    assert_null(sp_range_map_put(&fixture->process.mappings,
                                 (struct sp_range){start, start + size, 0, &fixture->file}));
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    assert_null(sp_scrubber_create(&fixture->scrubber));
    map_code(fixture, CODE, 0x2000);
    fixture->sample.registers[SP_NUMBER] = STACK;
    fixture->sample.registers[PC_NUMBER] = CODE;
    fixture->sample.register_mask = UINT64_C(1) << SP_NUMBER | UINT64_C(1) << PC_NUMBER;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    sp_scrubber_destroy(fixture->scrubber);
    sp_range_map_free(&fixture->process.mappings);
    free(fixture);
    return 0;
}

static void expect_stack(struct fixture *fixture, const void *before, const void *after,
                         size_t size)
{
    fixture->sample.stack = (struct sp_bytes){before, size};
    sp_scrub_sample(fixture->scrubber, &fixture->sample, &fixture->process);
    assert_int_equal(fixture->sample.stack.size, size);
    assert_memory_equal(fixture->sample.stack.data, after, size);
}

static void keeps_return_addresses_and_frame_addresses(void **state)
{
    const uint64_t words[] = {CODE + 5, STACK + 64, STACK + (1 << 20), CODE + 0x2000};
    expect_stack(*state, words, words, sizeof words);
}

static void drops_every_other_word(void **state)
{
    const uint64_t words[] = {42,        HEAP,          0x6472307773736170, UINT64_MAX,
                              STACK - 8, CODE + 0x2001, STACK + (1 << 30),  STACK + 8};
    expect_stack(*state, words, (uint64_t[SP_COUNT_OF(words)]){0}, sizeof words);
}

static void drops_the_bytes_around_the_aligned_words(void **state)
{
    struct fixture *fixture = *state;
    uint8_t before[14] = "abc........def", after[14] = {0};
    const uint64_t address = CODE + 5;
    memcpy(before + 3, &address, sizeof address);
    memcpy(after + 3, &address, sizeof address);
    fixture->sample.registers[SP_NUMBER] = STACK - 3;
    expect_stack(fixture, before, after, sizeof before);
}

static void no_random_word_survives(void **state)
{
    static uint64_t words[SP_MAX_STACK_BYTES / 8], zeros[SP_COUNT_OF(words)];
    for (uint64_t i = 0, value = 1; i < SP_COUNT_OF(words); i++)
        words[i] = value = value * 6364136223846793005 + 1442695040888963407;
    expect_stack(*state, words, zeros, sizeof words);
}

static void tells_text_from_a_low_return_address(void **state)
{
    struct fixture *fixture = *state;
    static uint8_t code[0x10000];
    const uint64_t after_call = 0x404141, after_other = 0x406162; /* "AA@" and "ba@" */
    memcpy(code + (after_call - LOW_CODE) - 5, (uint8_t[]){0xe8, 0, 0, 0, 0x94},
           5); /* call, or bl */
    /* "A0@" or "D0@", after the nop of runtime.goexit */
    const uint64_t go_root = SP_ARCH_HOST == SP_ARCH_AARCH64 ? 0x403044 : 0x403041;
    const uint32_t nop = SP_ARCH_HOST == SP_ARCH_AARCH64 ? 0xaa0003e0 : 0x90;
    memcpy(code + (0x403040 - LOW_CODE), &nop, sizeof nop);
    SP_AUTO_CLOSE int fd = -1;
    assert_null(sp_open_scratch(&fd));
    assert_null(sp_write_all(fd, code, sizeof code, "code"));
    SP_AUTO_BUFFER struct sp_buffer path = {0};
    sp_buffer_printf(&path, "/proc/self/fd/%d", fd);
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    fixture->file = (struct sp_tracked_file){
        .path = sp_buffer_string(&path),
        .identity = {.size = sizeof code, .mtime_ns = sp_timespec_ns(status.st_mtim)}};
    map_code(fixture, LOW_CODE, sizeof code);
    expect_stack(fixture, (uint64_t[]){after_call, after_other}, (uint64_t[]){after_call, 0}, 16);
    expect_stack(fixture, &go_root, &go_root, sizeof go_root);
}

static void keeps_the_interrupted_stack_of_a_signal_frame(void **state)
{
    const uint64_t other_stack = 0x7f0000001000;
    uint64_t before[12] = {HEAP, HEAP, HEAP, HEAP, HEAP, HEAP, HEAP}, after[12] = {0};
    size_t fp = SP_ARCH_HOST == SP_ARCH_AARCH64 ? 5 : 2;
    before[fp] = after[fp] = other_stack + 32;
    before[7] = after[7] = other_stack;
    before[8] = after[8] = CODE + 9;
    before[9] = 0x246;
    before[10] = 0x002b000000000033;
    before[11] = 0x0000021046508001;
    expect_stack(*state, before, after, sizeof before);
}

static void drops_registers_that_hold_data(void **state)
{
    struct fixture *fixture = *state;
    const uint64_t before[] = {0x6472307773736170, CODE + 1, STACK + 16, STACK - 0x10000, HEAP, 7};
    const uint64_t after[] = {0, CODE + 1, STACK + 16, STACK - 0x10000, 0, 0};
    uint64_t mask = fixture->sample.register_mask;
    memcpy(fixture->sample.registers, before, sizeof before);
    fixture->sample.register_mask |= 0x3f;
    sp_scrub_sample(fixture->scrubber, &fixture->sample, &fixture->process);
    assert_memory_equal(fixture->sample.registers, after, sizeof after);
    assert_int_equal(fixture->sample.register_mask, mask | 0x0e);
}

static void cuts_the_chain_where_it_leaves_the_code(void **state)
{
    struct fixture *fixture = *state;
    const uint64_t chain[] = {CODE, CODE + 20, 0x6472307773736170, CODE + 40};
    fixture->sample.user_chain = chain;
    fixture->sample.user_chain_length = SP_COUNT_OF(chain);
    sp_scrub_sample(fixture->scrubber, &fixture->sample, &fixture->process);
    assert_int_equal(fixture->sample.user_chain_length, 2);
    assert_memory_equal(fixture->sample.user_chain, chain, 2 * sizeof *chain);
}

static void keeps_a_far_frame_pointer_only_if_the_chain_follows_it(void **state)
{
    struct fixture *fixture = *state;
    const unsigned fp = SP_ARCH_HOST == SP_ARCH_AARCH64 ? SP_AARCH64_FP : SP_X86_64_FP;
    const uint64_t chain[] = {CODE, CODE + 8, CODE + 16};
    const uint64_t record[] = {HEAP, CODE + 8}, cleared[] = {0, CODE + 8};
    for (uint32_t length = 1; length <= 3; length++) {
        fixture->sample.user_chain = chain;
        fixture->sample.user_chain_length = length;
        fixture->sample.registers[fp] = HEAP;
        fixture->sample.register_mask |= UINT64_C(1) << fp;
        /* The word is then a saved copy of the register, which stays too. */
        expect_stack(fixture, record, length > 2 ? record : cleared, sizeof record);
        assert_int_equal(fixture->sample.registers[fp], length > 1 ? HEAP : 0);

        fixture->sample.registers[fp] = HEAP + 16;
        expect_stack(fixture, record, cleared, sizeof record);

        fixture->sample.registers[fp] = STACK;
        expect_stack(fixture, record, length > 2 ? record : cleared, sizeof record);
    }
}

static void keeps_only_the_leaf_of_a_32_bit_process(void **state)
{
    struct fixture *fixture = *state;
    const uint64_t words[] = {CODE + 5};
    fixture->sample.flags = SP_SAMPLE_32_BIT;
    fixture->sample.stack = (struct sp_bytes){(const uint8_t *)words, sizeof words};
    sp_scrub_sample(fixture->scrubber, &fixture->sample, &fixture->process);
    assert_int_equal(fixture->sample.stack.size, 0);
    assert_int_equal(fixture->sample.registers[PC_NUMBER], CODE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(keeps_return_addresses_and_frame_addresses),
        TEST(drops_every_other_word),
        TEST(drops_the_bytes_around_the_aligned_words),
        TEST(no_random_word_survives),
        TEST(tells_text_from_a_low_return_address),
        TEST(keeps_the_interrupted_stack_of_a_signal_frame),
        TEST(drops_registers_that_hold_data),
        TEST(cuts_the_chain_where_it_leaves_the_code),
        TEST(keeps_a_far_frame_pointer_only_if_the_chain_follows_it),
        TEST(keeps_only_the_leaf_of_a_32_bit_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
