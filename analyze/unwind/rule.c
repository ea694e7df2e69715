#include "analyze/unwind/rule.h"

static inline void enter_caller(const struct sp_architecture *architecture,
                                struct sp_registers *registers, uint64_t sp, uint64_t pc)
{
    sp_register_set(registers, architecture->sp, sp);
    sp_register_set(registers, architecture->pc, pc);
}

static inline bool simple_cfa(const struct sp_rule *rule,
                              const struct sp_architecture *architecture,
                              struct sp_machine *machine, uint64_t *cfa)
{
    if (SP_LIKELY(sp_machine_base_register(machine, rule->cfa_register, cfa))) {
        *cfa += (uint64_t)rule->cfa_offset;
        return true;
    }
    /* A guessed step may have lost the stack pointer, but this frame's record fixes the CFA. */
    if (rule->cfa_register != architecture->sp || !sp_rule_has_frame_record(rule, architecture) ||
        !sp_machine_register(machine, architecture->fp, cfa))
        return false;
    *cfa -= (uint64_t)rule->fp_offset;
    return true;
}

static bool run_simple(const struct sp_rule *rule, const struct sp_architecture *architecture,
                       struct sp_machine *machine)
{
    uint64_t cfa, pc;
    if (!simple_cfa(rule, architecture, machine, &cfa))
        return false;
    if (rule->return_offset
            ? !sp_machine_read(machine, cfa + (uint64_t)rule->return_offset, sizeof pc, &pc)
            : !sp_machine_register(machine, architecture->return_column, &pc))
        return false;

    struct sp_registers *registers = &machine->registers;
    uint64_t saved = 0;
    for (unsigned i = 0; i < rule->saved_count; i++) {
        uint64_t slot = cfa + (uint64_t)rule->saved_offsets[i];
        if (SP_UNLIKELY(sp_slot_is_popped(&machine->stack, slot)))
            continue;
        registers->values[rule->saved_registers[i]] = slot;
        saved |= SP_REGISTER_BIT(rule->saved_registers[i]);
    }
    sp_registers_keep(registers, architecture->callee_saved);
    registers->known |= saved;
    registers->saved |= saved;
    enter_caller(architecture, registers, cfa, pc);
    return true;
}

static bool evaluate_value(struct sp_expression expression, struct sp_machine *machine,
                           uint64_t cfa, uint64_t *value)
{
    bool is_value;
    return sp_expression_evaluate(expression, machine, &cfa, value, &is_value) &&
           (is_value || sp_machine_read(machine, *value, sizeof *value, value));
}

static bool general_cfa(const struct sp_general_rule *rule, struct sp_machine *machine,
                        uint64_t *cfa)
{
    bool is_value;
    if (sp_expression_evaluate(rule->cfa, machine, NULL, cfa, &is_value))
        return true;
    if (machine->read_failed)
        return false;
    struct sp_machine trusting = *machine;
    trusting.registers.known |= sp_lapsed_registers(&machine->registers);
    return sp_expression_evaluate(rule->cfa, &trusting, NULL, cfa, &is_value);
}

static bool run_general(const struct sp_general_rule *rule,
                        const struct sp_architecture *architecture, struct sp_machine *machine)
{
    uint64_t cfa, sp, pc, result;
    bool is_value;
    if (!general_cfa(rule, machine, &cfa) ||
        !evaluate_value(rule->return_address, machine, cfa, &pc))
        return false;
    sp = cfa;
    if (rule->registers[architecture->sp].count &&
        !evaluate_value(rule->registers[architecture->sp], machine, cfa, &sp))
        return false;

    struct sp_registers caller = machine->registers;
    sp_registers_keep(&caller, architecture->callee_saved);
    for (unsigned number = 0; number < architecture->pc; number++) {
        if (!rule->registers[number].count)
            continue;
        caller.lapsed &= ~SP_REGISTER_BIT(number);
        if (!sp_expression_evaluate(rule->registers[number], machine, &cfa, &result, &is_value))
            caller.known &= ~SP_REGISTER_BIT(number);
        else if (is_value)
            sp_register_set(&caller, number, result);
        else if (!sp_slot_is_popped(&machine->stack, result))
            sp_register_set_saved(&caller, number, result);
    }
    enter_caller(architecture, &caller, sp, pc);
    machine->registers = caller;
    return true;
}

bool sp_rule_run(const struct sp_rule *rule, const struct sp_architecture *architecture,
                 struct sp_machine *machine)
{
    machine->read_failed = false;
    if (SP_LIKELY(rule->kind == SP_RULE_SIMPLE))
        return run_simple(rule, architecture, machine);
    return rule->kind == SP_RULE_GENERAL && run_general(rule->general, architecture, machine);
}

bool sp_run_signal_return(const struct sp_architecture *architecture, struct sp_machine *machine)
{
    uint64_t context, sp, pc;
    uint64_t (*offset_of)(unsigned) = architecture->signal_context_offset;
    machine->read_failed = false;
    if (!sp_machine_register(machine, architecture->sp, &context) ||
        !sp_machine_read(machine, context + offset_of(architecture->sp), sizeof sp, &sp) ||
        !sp_machine_read(machine, context + offset_of(architecture->pc), sizeof pc, &pc))
        return false;
    for (unsigned number = 0; number < architecture->pc; number++)
        sp_register_set_saved(&machine->registers, number, context + offset_of(number));
    enter_caller(architecture, &machine->registers, sp, pc);
    return true;
}

bool sp_rule_has_frame_record(const struct sp_rule *rule,
                              const struct sp_architecture *architecture)
{
    if (rule->kind != SP_RULE_SIMPLE || !rule->fp_offset ||
        rule->return_offset != rule->fp_offset + 8)
        return false;
    /* aarch64 code keeps its CFA on the stack pointer even when it has a frame pointer. */
    return architecture->has_link_register ||
           (rule->cfa_register == architecture->fp && rule->cfa_offset == -rule->fp_offset);
}
