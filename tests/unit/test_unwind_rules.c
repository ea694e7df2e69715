#include "tests/unit/support/check.h"

#include <dwarf.h>

#include "analyze/unwind/rule.h"

enum {
    STACK = 0x7000,
    RAX = 0,
    RBX = 3,
    X19 = 19
};
static const uint64_t words[] = {0x1111, 0x7040, 0x401234, 0x0023000000405678};

static struct sp_machine machine_of(const struct sp_architecture *architecture, uint64_t pc)
{
    struct sp_machine machine = {.stack = {STACK, {(const uint8_t *)words, sizeof words}}};
    for (unsigned number = 0; number < architecture->pc; number++)
        sp_register_set(&machine.registers, number, 0x100 + number);
    sp_register_set(&machine.registers, architecture->sp, STACK);
    sp_register_set(&machine.registers, architecture->pc, pc);
    return machine;
}

static uint64_t value_of(struct sp_machine *machine, unsigned number)
{
    uint64_t value;
    return sp_machine_register(machine, number, &value) ? value : UINT64_MAX;
}

static struct sp_rule pushed_fp(int32_t cfa_offset)
{
    return (struct sp_rule){.kind = SP_RULE_SIMPLE,
                            .cfa_register = SP_X86_64_SP,
                            .cfa_offset = cfa_offset,
                            .return_offset = -8,
                            .fp_offset = -16,
                            .saved_count = 1,
                            .saved_registers = {SP_X86_64_FP},
                            .saved_offsets = {-16}};
}

static void a_step_restores_what_was_saved_and_forgets_the_rest(void **state)
{
    struct sp_machine machine = machine_of(&sp_x86_64, 0x400000);
    const struct sp_rule rule = pushed_fp(24);
    (void)state;
    assert_true(sp_rule_run(&rule, &sp_x86_64, &machine));
    assert_int_equal(value_of(&machine, SP_X86_64_PC), 0x401234);
    assert_int_equal(value_of(&machine, SP_X86_64_SP), STACK + 24);
    assert_int_equal(value_of(&machine, SP_X86_64_FP), 0x7040);
    assert_int_equal(value_of(&machine, RBX), 0x100 + RBX);
    assert_int_equal(value_of(&machine, RAX), UINT64_MAX);
}

static void an_epilogue_keeps_the_register_that_it_popped(void **state)
{
    struct sp_machine machine = machine_of(&sp_x86_64, 0x400000);
    const struct sp_rule rule = pushed_fp(8);
    (void)state;
    assert_true(sp_rule_run(&rule, &sp_x86_64, &machine));
    assert_int_equal(value_of(&machine, SP_X86_64_FP), 0x100 + SP_X86_64_FP);
}

static void a_step_past_the_copy_says_where(void **state)
{
    struct sp_machine machine = machine_of(&sp_x86_64, 0x400000);
    const struct sp_rule rule = pushed_fp(sizeof words + 1);
    (void)state;
    assert_false(sp_rule_run(&rule, &sp_x86_64, &machine));
    assert_true(machine.read_failed);
    assert_int_equal(machine.failed_address, STACK + sizeof words - 7);
    assert_int_equal(value_of(&machine, SP_X86_64_SP), STACK);
}

static void aarch64_returns_by_register_once(void **state)
{
    struct sp_machine machine = machine_of(&sp_aarch64, 0x400000);
    struct sp_rule rule = {.kind = SP_RULE_SIMPLE, .cfa_register = SP_AARCH64_SP};
    (void)state;
    assert_true(sp_rule_run(&rule, &sp_aarch64, &machine));
    assert_int_equal(value_of(&machine, SP_AARCH64_PC), 0x100 + SP_AARCH64_LR);
    assert_false(sp_rule_run(&rule, &sp_aarch64, &machine));
    rule.cfa_offset = 32;
    rule.return_offset = -8;
    assert_true(sp_rule_run(&rule, &sp_aarch64, &machine));
    assert_int_equal(value_of(&machine, SP_AARCH64_PC), words[3]);
    assert_int_equal(value_of(&machine, X19), 0x100 + X19);
}

#define EVALUATE(pc, ...)                                                                          \
    evaluate(pc, (const Dwarf_Op[]){__VA_ARGS__}, SP_COUNT_OF(((const Dwarf_Op[]){__VA_ARGS__})))
#define OP(name)                                                                                   \
    {                                                                                              \
        .atom = DW_OP_##name                                                                       \
    }
#define OP_WITH(name, operand, at)                                                                 \
    {                                                                                              \
        .atom = DW_OP_##name, .number = (Dwarf_Word)(operand), .offset = (at)                      \
    }

static uint64_t evaluate(uint64_t pc, const Dwarf_Op *operations, size_t count)
{
    struct sp_machine machine = machine_of(&sp_x86_64, pc);
    uint64_t result;
    bool is_value;
    return sp_expression_evaluate((struct sp_expression){operations, count}, &machine, NULL,
                                  &result, &is_value)
               ? result
               : UINT64_MAX;
}

static void expressions_compute(void **state)
{
    (void)state;
    for (uint64_t pc = 0x1020; pc < 0x1030; pc++)
        assert_int_equal(EVALUATE(pc, OP_WITH(breg7, 8, 0), OP(breg16), OP(lit15), OP(and),
                                  OP(lit11), OP(ge), OP(lit3), OP(shl), OP(plus)),
                         STACK + (pc % 16 >= 11 ? 16 : 8));
    assert_int_equal(EVALUATE(0, OP_WITH(breg7, 8, 0), OP(deref), OP_WITH(plus_uconst, 8, 0)),
                     0x7048);
    assert_int_equal(EVALUATE(0, OP(lit1), OP(lit2), OP(lit7), OP(rot), OP(minus), OP(minus)), 8);
    assert_int_equal(EVALUATE(0, OP_WITH(lit5, 0, 0), OP_WITH(lit1, 0, 1), OP_WITH(bra, 1, 2),
                              OP_WITH(neg, 0, 5), OP_WITH(nop, 0, 6)),
                     5);
}

static void faulty_expressions_fail(void **state)
{
    (void)state;
    assert_int_equal(EVALUATE(0, OP(lit1), OP(plus)), UINT64_MAX);
    assert_int_equal(EVALUATE(0, OP(lit1), OP(lit0), OP(div)), UINT64_MAX);
    assert_int_equal(EVALUATE(0, OP(lit1), OP(deref)), UINT64_MAX);
    assert_int_equal(EVALUATE(0, OP(call_frame_cfa)), UINT64_MAX);
    assert_int_equal(EVALUATE(0, OP_WITH(skip, -3, 0)), UINT64_MAX);
}

#define CALL_BEFORE(architecture, bytes)                                                           \
    (architecture)                                                                                 \
        .call_before(                                                                              \
            (struct sp_code){(const uint8_t *)&(bytes)[sizeof(bytes) - 1], sizeof(bytes) - 1, 0},  \
            &distance)

static void calls_are_recognized_from_behind(void **state)
{
    int64_t distance = 0;
    (void)state;
    assert_int_equal(CALL_BEFORE(sp_x86_64, "\xe8\xf0\xff\xff\xff"), SP_DIRECT_CALL);
    assert_int_equal(distance, -16);
    assert_int_equal(CALL_BEFORE(sp_x86_64, "\x41\xff\xd4"), SP_INDIRECT_CALL);
    assert_int_equal(CALL_BEFORE(sp_x86_64, "\xff\x54\x24\x08"), SP_INDIRECT_CALL);
    assert_int_equal(CALL_BEFORE(sp_x86_64, "\xff\x15\1\2\3\4"), SP_INDIRECT_CALL);
    assert_int_equal(CALL_BEFORE(sp_x86_64, "\xff\x14\xc5\1\2\3\4"), SP_INDIRECT_CALL);
    assert_int_equal(CALL_BEFORE(sp_x86_64, "\xff\x25\1\2\3\4"), SP_NOT_A_CALL);
    assert_int_equal(CALL_BEFORE(sp_aarch64, "\xfe\xff\xff\x97"), SP_DIRECT_CALL);
    assert_int_equal(distance, -12);
    assert_int_equal(CALL_BEFORE(sp_aarch64, "\x40\x00\x3f\xd6"), SP_INDIRECT_CALL);
    assert_int_equal(CALL_BEFORE(sp_aarch64, "\xc0\x03\x5f\xd6"), SP_NOT_A_CALL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_restores_what_was_saved_and_forgets_the_rest),
        cmocka_unit_test(an_epilogue_keeps_the_register_that_it_popped),
        cmocka_unit_test(a_step_past_the_copy_says_where),
        cmocka_unit_test(aarch64_returns_by_register_once),
        cmocka_unit_test(expressions_compute),
        cmocka_unit_test(faulty_expressions_fail),
        cmocka_unit_test(calls_are_recognized_from_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
