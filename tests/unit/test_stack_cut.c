#include "tests/unit/support/check.h"

#include <elf.h>

#include "recorder/target/stack_cut.h"

enum {
    CODE = 0x400000,
    FRAMES_SIZE = 128,
    STACK_SIZE = 1024,
};

struct stack {
    uint64_t sp;
    size_t vector_offset, random_offset;
    _Alignas(8) uint8_t bytes[STACK_SIZE];
};

/* Frames, the auxiliary vector, and then nothing but secrets. */
static struct stack main_stack(size_t word_size)
{
    struct stack stack = {.sp = word_size == 8 ? 0x7ffd12345000 : 0xffd45000,
                          .vector_offset = FRAMES_SIZE,
                          .random_offset = FRAMES_SIZE + 10 * word_size + 9};
    const uint64_t vector[] = {AT_ENTRY,  CODE, AT_RANDOM, stack.sp + stack.random_offset,
                               AT_HWCAP2, 2,    AT_EXECFN, stack.sp + 1000,
                               AT_NULL,   0};
    const uint64_t frames[] = {CODE + 1, AT_RANDOM, stack.sp + 64, AT_NULL, 0};
    memcpy(stack.bytes, frames, sizeof frames);
    for (size_t i = 0; i < SP_COUNT_OF(vector); i++)
        memcpy(stack.bytes + FRAMES_SIZE + i * word_size, &vector[i], word_size);
    memset(stack.bytes + stack.random_offset, 'Q', STACK_SIZE - stack.random_offset);
    return stack;
}

static struct sp_sample_record cut(const struct stack *stack, size_t from, size_t to,
                                   uint32_t flags, struct sp_tracked_process *process)
{
    unsigned sp = sp_arch_sp(SP_ARCH_HOST);
    struct sp_sample_record sample = {.flags = flags | SP_SAMPLE_COPY_FULL,
                                      .register_mask = UINT64_C(1) << sp,
                                      .stack = {stack->bytes + from, to - from}};
    sample.registers[sp] = stack->sp + from;
    sp_cut_arguments(&sample, process);
    return sample;
}

static struct sp_tracked_process process_with_code(void)
{
    static struct sp_range code = {.start = CODE, .end = CODE + 4096};
    return (struct sp_tracked_process){.mappings.ranges = {&code, 1, 1}};
}

static void a_copy_of_any_length_loses_the_block_and_nothing_else(void **state)
{
    (void)state;
    for (size_t word_size = 4; word_size <= 8; word_size += 4) {
        struct stack stack = main_stack(word_size);
        size_t top = stack.random_offset / 8 * 8;
        for (size_t from = 0; from <= 8; from++)
            for (size_t to = from; to <= STACK_SIZE; to++) {
                struct sp_sample_record sample = cut(&stack, from, to, 0, NULL);
                assert_int_equal(sample.stack.size, SP_MIN(to, top) - from);
                if (to > top)
                    assert_int_equal(sample.flags, SP_SAMPLE_COPY_AT_TOP);
            }
    }
}

static void a_programs_own_copy_of_the_vector_cuts_nothing(void **state)
{
    (void)state;
    struct stack stack = main_stack(8);
    stack.sp -= 4096;
    struct sp_sample_record sample = cut(&stack, 0, STACK_SIZE, 0, NULL);
    assert_int_equal(sample.stack.size, STACK_SIZE);
    assert_int_equal(sample.flags, SP_SAMPLE_COPY_FULL);
}

static void the_place_is_remembered_once_the_vector_is_overwritten(void **state)
{
    (void)state;
    struct stack stack = main_stack(8);
    struct sp_tracked_process process = process_with_code();
    size_t size = cut(&stack, 0, STACK_SIZE, 0, &process).stack.size;
    memset(stack.bytes, 0, stack.random_offset);
    assert_int_equal(cut(&stack, 0, STACK_SIZE, 0, &process).stack.size, size);
}

static void inside_execve_a_copy_that_starts_anywhere_has_no_strings(void **state)
{
    (void)state;
    struct stack stack = main_stack(8);
    for (size_t from = 0; from < STACK_SIZE; from += 8) {
        struct sp_tracked_process process = process_with_code();
        struct sp_bytes copy = cut(&stack, from, STACK_SIZE, SP_SAMPLE_IN_KERNEL, &process).stack;
        assert_null(memchr(copy.data, 'Q', copy.size));
    }
    struct sp_tracked_process process = process_with_code();
    assert_int_equal(cut(&stack, 0, 64, SP_SAMPLE_IN_KERNEL, &process).stack.size, 64);
}

static void the_frame_pointer_chain_ends_at_what_is_not_code(void **state)
{
    (void)state;
    const uint64_t chain[] = {CODE, CODE + 8, 0x5151515151515151, CODE};
    struct sp_sample_record sample = {.user_chain = chain, .user_chain_length = 4};
    struct sp_tracked_process process = process_with_code();
    sp_cut_arguments(&sample, &process);
    assert_int_equal(sample.user_chain_length, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_of_any_length_loses_the_block_and_nothing_else),
        cmocka_unit_test(a_programs_own_copy_of_the_vector_cuts_nothing),
        cmocka_unit_test(the_place_is_remembered_once_the_vector_is_overwritten),
        cmocka_unit_test(inside_execve_a_copy_that_starts_anywhere_has_no_strings),
        cmocka_unit_test(the_frame_pointer_chain_ends_at_what_is_not_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
