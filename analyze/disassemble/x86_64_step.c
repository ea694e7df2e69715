/* What an x86-64 instruction does to a symbolic state. */
#include "analyze/disassemble/symbolic.h"
#include "analyze/disassemble/x86_64.h"

enum {
    WORD = 8,
    WORD_BITS = 64,
};

static struct sp_term address_of(struct sp_symbolic_state *state,
                                 const ZydisDecodedOperand *operand)
{
    unsigned base;
    if (operand->mem.index != ZYDIS_REGISTER_NONE || operand->mem.segment == ZYDIS_REGISTER_FS ||
        operand->mem.segment == ZYDIS_REGISTER_GS ||
        !sp_x86_64_register_number(operand->mem.base, &base))
        return sp_symbolic_unknown(state);
    return sp_symbolic_add(state, state->registers[base], operand->mem.disp.value);
}

static struct sp_term read_operand(struct sp_symbolic_state *state,
                                   const ZydisDecodedOperand *operand)
{
    unsigned number;
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return sp_symbolic_add(state, sp_term_of(SP_BASE_ZERO), operand->imm.value.s);
    if (operand->size != WORD_BITS)
        return sp_symbolic_unknown(state);
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return sp_symbolic_load(state, address_of(state, operand));
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        sp_x86_64_register_number(operand->reg.value, &number))
        return state->registers[number];
    return sp_symbolic_unknown(state);
}

static void write_operand(struct sp_symbolic_state *state, const ZydisDecodedOperand *operand,
                          struct sp_term value)
{
    unsigned number;
    int64_t constant;
    bool is_zero_extended = operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == 32 &&
                            sp_term_constant(value, &constant) && constant >= 0;
    if (operand->size != WORD_BITS && !is_zero_extended)
        value = sp_symbolic_unknown(state);
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        sp_symbolic_store(state, address_of(state, operand), value);
    else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
             sp_x86_64_register_number(operand->reg.value, &number))
        sp_symbolic_set(state, number, value);
}

static void push(struct sp_symbolic_state *state, struct sp_term value)
{
    struct sp_term slot = sp_symbolic_add(state, state->registers[SP_X86_64_SP], -WORD);
    sp_symbolic_set(state, SP_X86_64_SP, slot);
    sp_symbolic_store(state, slot, value);
}

static struct sp_term pop(struct sp_symbolic_state *state)
{
    struct sp_term slot = state->registers[SP_X86_64_SP];
    struct sp_term value = sp_symbolic_load(state, slot);
    sp_symbolic_set(state, SP_X86_64_SP, sp_symbolic_add(state, slot, WORD));
    return value;
}

static bool are_one_register(const ZydisDecodedOperand *a, const ZydisDecodedOperand *b)
{
    return a->type == ZYDIS_OPERAND_TYPE_REGISTER && b->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           a->reg.value == b->reg.value;
}

static bool takes_low_bits_of_sp(struct sp_symbolic_state *state,
                                 const ZydisDecodedOperand *destination,
                                 const ZydisDecodedOperand *source)
{
    return source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && source->imm.value.u <= UINT8_MAX &&
           !state->store_count &&
           sp_terms_equal(read_operand(state, destination), sp_term_of(SP_X86_64_SP));
}

static void forget_results(struct sp_symbolic_state *state,
                           const struct sp_x86_64_instruction *details)
{
    for (unsigned i = 0; i < details->decoded.operand_count; i++)
        if (details->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            write_operand(state, &details->operands[i], sp_symbolic_unknown(state));
}

static void run_plain(struct sp_symbolic_state *state, const struct sp_x86_64_instruction *details)
{
    const ZydisDecodedOperand *destination = &details->operands[0], *source = &details->operands[1];
    switch (details->decoded.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        push(state, read_operand(state, destination));
        break;
    case ZYDIS_MNEMONIC_PUSHFQ:
        push(state, sp_symbolic_unknown(state));
        break;
    case ZYDIS_MNEMONIC_POP:
        write_operand(state, destination, pop(state));
        break;
    case ZYDIS_MNEMONIC_POPFQ:
        pop(state);
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        sp_symbolic_set(state, SP_X86_64_SP, state->registers[SP_X86_64_FP]);
        sp_symbolic_set(state, SP_X86_64_FP, pop(state));
        break;
    case ZYDIS_MNEMONIC_MOV:
        write_operand(state, destination, read_operand(state, source));
        break;
    case ZYDIS_MNEMONIC_LEA:
        write_operand(state, destination, address_of(state, source));
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB: {
        int sign = details->decoded.mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1;
        struct sp_term left = read_operand(state, destination), right = read_operand(state, source);
        write_operand(state, destination, sp_symbolic_sum(state, left, sign, right));
        break;
    }
    case ZYDIS_MNEMONIC_XCHG: {
        struct sp_term left = read_operand(state, destination), right = read_operand(state, source);
        write_operand(state, destination, right);
        write_operand(state, source, left);
        break;
    }
    case ZYDIS_MNEMONIC_AND:
        if (takes_low_bits_of_sp(state, destination, source)) {
            state->ignored_sp_bits = (uint32_t)source->imm.value.u;
            write_operand(state, destination, sp_term_of(SP_BASE_ZERO));
        } else {
            forget_results(state, details);
        }
        break;
    case ZYDIS_MNEMONIC_XOR:
        if (are_one_register(destination, source))
            write_operand(state, destination, sp_term_of(SP_BASE_ZERO));
        else
            forget_results(state, details);
        break;
    default:
        forget_results(state, details);
    }
}

struct sp_step sp_x86_64_step(struct sp_symbolic_state *state, struct sp_bytes code,
                              uint64_t address)
{
    struct sp_x86_64_instruction details;
    struct sp_step step = {.instruction = sp_x86_64_decode(code, address, &details)};
    enum sp_instruction_kind kind = step.instruction.kind;
    if (kind == SP_INSTRUCTION_PLAIN)
        run_plain(state, &details);
    if (kind == SP_INSTRUCTION_RETURN || kind == SP_INSTRUCTION_JUMP)
        step.return_address = sp_symbolic_load(state, state->registers[SP_X86_64_SP]);
    step.is_linkage_jump = kind == SP_INSTRUCTION_JUMP && step.instruction.has_reference;
    return step;
}
