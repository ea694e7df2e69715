#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "formats/perf_event/parser.h"

#define HEADER(type, misc) ((type) | (uint64_t)(misc) << 32)
#define TASK(pid, tid) ((pid) | (uint64_t)(tid) << 32)
#define BYTES(words) ((struct sp_bytes){(const uint8_t *)(words), sizeof(words)})

static struct sp_perf_layout layout_of(enum sp_arch arch, struct perf_event_attr attr)
{
    attr.sample_id_all = true;
    return sp_perf_layout_of(&attr, arch, 3);
}

static void test_every_field_before_the_stack_is_stepped_over(void **state)
{
    (void)state;
    const struct sp_perf_layout layout =
        layout_of(SP_ARCH_X86_64, (struct perf_event_attr){
                                      .sample_type = (PERF_SAMPLE_IDENTIFIER << 1) - 1,
                                      .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID |
                                                     PERF_FORMAT_TOTAL_TIME_ENABLED,
                                      .branch_sample_type = PERF_SAMPLE_BRANCH_HW_INDEX,
                                      .sample_regs_user = 0x103c2, /* bx bp sp ip flags r8 */
                                  });
    /* clang-format off */
    const uint64_t words[] = {
        HEADER(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL),
        77, 0xff00, TASK(10, 11), 500, 0, 77, 78, 1, 250, /* ID to period */
        2, 9, 1000, 77, 2000, 79,                         /* counters */
        5, PERF_CONTEXT_KERNEL, 0xff00, 0xff10, PERF_CONTEXT_USER, 0x400,
        12, 0,                                            /* raw */
        1, 0, 1, 2, 3,                                    /* branches */
        PERF_SAMPLE_REGS_ABI_64, 0xb, 0xbb, 0x7000, 0x400, 0x246, 8,
        16, 0xa, 0xb, 16,                                 /* stack */
    };
    /* clang-format on */
    struct sp_record record;
    const struct sp_sample_record *sample = &record.sample;
    assert_null(sp_perf_record_parse(&layout, BYTES(words), &record));
    assert_true(record.type == SP_RECORD_SAMPLE && record.pid == 10 && record.tid == 11);
    assert_true(record.time_ns == 500 && sp_perf_record_time(&layout, BYTES(words)) == 500);
    assert_int_equal(sp_perf_record_id(&layout, BYTES(words)), 77);
    assert_true(sample->event == 3 && sample->cpu == 1 && sample->weight == 250);
    assert_int_equal(sample->flags, SP_SAMPLE_IN_KERNEL | SP_SAMPLE_COPY_FULL);
    assert_true(sample->kernel_chain_length == 2 && sample->kernel_chain[1] == 0xff10);
    assert_true(sample->user_chain_length == 1 && sample->user_chain[0] == 0x400);
    assert_int_equal(sample->register_mask, 1 << 3 | 1 << 6 | 1 << 7 | 1 << 8 | 1 << 16);
    assert_true(sample->registers[3] == 0xb && sample->registers[SP_X86_64_FP] == 0xbb);
    assert_true(sample->registers[SP_X86_64_PC] == 0x400 && sample->registers[8] == 8);
    assert_memory_equal(sample->stack.data, ((uint64_t[]){0xa, 0xb}), 16);
    struct sp_perf_counters counters = sp_perf_sample_counters(&layout, BYTES(words));
    assert_true(counters.count == 2 && counters.words[counters.stride + counters.id_index] == 79);

    for (struct sp_bytes cut = {BYTES(words).data, 8}; cut.size < sizeof words; cut.size += 8) {
        SP_AUTO(sp_error_destroy)
        struct sp_error *error = sp_perf_record_parse(&layout, cut, &record);
        assert_non_null(error);
    }
}

static void test_registers_may_be_absent_or_32_bit(void **state)
{
    (void)state;
    const struct sp_perf_layout layout = layout_of(
        SP_ARCH_AARCH64,
        (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                 .freq = true,
                                 .sample_freq = 1000,
                                 .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                 .sample_regs_user = UINT64_C(3) << SP_AARCH64_SP});
    const uint64_t none[] = {PERF_RECORD_SAMPLE, PERF_SAMPLE_REGS_ABI_NONE, 0};
    const uint64_t narrow[] = {PERF_RECORD_SAMPLE, PERF_SAMPLE_REGS_ABI_32, 0x7000, 0x400, 8, 0, 5};
    struct sp_record record;
    assert_null(sp_perf_record_parse(&layout, BYTES(narrow), &record));
    assert_true(record.sample.flags == SP_SAMPLE_32_BIT && record.sample.stack.size == 5);
    assert_int_equal(record.sample.registers[SP_AARCH64_PC], 0x400);
    assert_null(sp_perf_record_parse(&layout, BYTES(none), &record));
    assert_true(!record.sample.register_mask && !record.sample.stack.size && !record.sample.flags);
    assert_true(record.sample.cpu == SP_UNKNOWN_CPU && record.sample.weight == 1000000);
}

static void test_other_records_take_their_time_from_the_trailer(void **state)
{
    (void)state;
    const struct sp_perf_layout layout = layout_of(
        SP_ARCH_X86_64, (struct perf_event_attr){.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                                PERF_SAMPLE_CPU});
    const uint16_t preempted = PERF_RECORD_MISC_SWITCH_OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    const uint64_t left[] = {HEADER(PERF_RECORD_SWITCH_CPU_WIDE, preempted), 0, TASK(1, 2), 50, 1};
    const uint64_t forked[] = {PERF_RECORD_FORK, TASK(5, 1), TASK(5, 2), 60, TASK(1, 2), 60, 0};
    uint64_t mapped[] = {
        PERF_RECORD_MMAP2, TASK(1, 2), 0x400, 0x100, 0x20, 0, 42, 0, 5, '/', 0, 70, 0};
    struct sp_record record;
    assert_null(sp_perf_record_parse(&layout, BYTES(left), &record));
    assert_true(record.type == SP_RECORD_SWITCH && record.tid == 2 && record.time_ns == 50);
    assert_int_equal(record.context_switch.flags, SP_SWITCH_OUT | SP_SWITCH_PREEMPTED);
    assert_null(sp_perf_record_parse(&layout, BYTES(forked), &record));
    assert_true(record.type == SP_RECORD_FORK && record.pid == 5 && record.task.parent_tid == 2);
    assert_null(sp_perf_record_parse(&layout, BYTES(mapped), &record));
    assert_true(record.type == SP_RECORD_MAP && record.time_ns == 70 && record.map.offset == 0x20);
    assert_true(record.map.file.inode == 42 && strcmp(record.map.path, "/") == 0);
    mapped[0] = HEADER(PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_DATA);
    assert_null(sp_perf_record_parse(&layout, BYTES(mapped), &record));
    assert_int_equal(record.type, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_field_before_the_stack_is_stepped_over),
        cmocka_unit_test(test_registers_may_be_absent_or_32_bit),
        cmocka_unit_test(test_other_records_take_their_time_from_the_trailer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
