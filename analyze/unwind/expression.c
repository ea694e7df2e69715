#include "analyze/unwind/expression.h"

#include <dwarf.h>

enum {
    STACK_DEPTH = 64,
    MOST_STEPS = 1000,
    DWARF_AARCH64_VG = 46,
    BRANCH_SIZE = 3
};

struct evaluation {
    struct sp_machine *machine;
    const uint64_t *cfa;
    uint64_t stack[STACK_DEPTH];
    size_t depth;
    bool failed, is_value;
};

static void push(struct evaluation *state, uint64_t value)
{
    if (state->depth == STACK_DEPTH)
        state->failed = true;
    else
        state->stack[state->depth++] = value;
}

static uint64_t peek(struct evaluation *state, uint64_t below_top)
{
    state->failed |= below_top >= state->depth;
    return state->failed ? 0 : state->stack[state->depth - 1 - below_top];
}

static uint64_t pop(struct evaluation *state)
{
    uint64_t value = peek(state, 0);
    state->depth -= !state->failed;
    return value;
}

static void push_register(struct evaluation *state, uint64_t number, uint64_t offset)
{
    uint64_t value = 0;
    if (number == DWARF_AARCH64_VG)
        number = SP_AARCH64_VG;
    state->failed |= !sp_machine_register(state->machine, number, &value);
    push(state, value + offset);
}

static void dereference(struct evaluation *state, uint64_t size)
{
    uint64_t address = pop(state), value = 0;
    state->failed = state->failed || size > sizeof value ||
                    !sp_machine_read(state->machine, address, size, &value);
    push(state, value);
}

static bool apply_binary(uint8_t atom, uint64_t a, uint64_t b, uint64_t *result)
{
    int64_t signed_a = (int64_t)a, signed_b = (int64_t)b;
    /* clang-format off */
    switch (atom) {
    case DW_OP_and:   *result = a & b; return true;
    case DW_OP_or:    *result = a | b; return true;
    case DW_OP_xor:   *result = a ^ b; return true;
    case DW_OP_plus:  *result = a + b; return true;
    case DW_OP_minus: *result = a - b; return true;
    case DW_OP_mul:   *result = a * b; return true;
    case DW_OP_mod:   *result = b ? a % b : 0; return b != 0;
    case DW_OP_div:   *result = !b || signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b);
                      return b != 0;
    case DW_OP_shl:   *result = b < 64 ? a << b : 0; return true;
    case DW_OP_shr:   *result = b < 64 ? a >> b : 0; return true;
    case DW_OP_shra:  *result = (uint64_t)(signed_a >> SP_MIN(b, 63)); return true;
    case DW_OP_eq:    *result = a == b; return true;
    case DW_OP_ne:    *result = a != b; return true;
    case DW_OP_lt:    *result = signed_a < signed_b; return true;
    case DW_OP_le:    *result = signed_a <= signed_b; return true;
    case DW_OP_gt:    *result = signed_a > signed_b; return true;
    case DW_OP_ge:    *result = signed_a >= signed_b; return true;
    default:          return false;
    }
    /* clang-format on */
}

/* Moves the top entry down to be the `count`th. */
static void rotate(struct evaluation *state, size_t count)
{
    uint64_t top = peek(state, 0);
    peek(state, count - 1);
    if (state->failed)
        return;
    uint64_t *first = &state->stack[state->depth - count];
    memmove(first + 1, first, (count - 1) * sizeof *first);
    *first = top;
}

static void apply(struct evaluation *state, const Dwarf_Op *operation)
{
    uint64_t a, b;
    /* clang-format off */
    switch (operation->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:     push(state, operation->atom - DW_OP_lit0); break;
    case DW_OP_const1u ... DW_OP_consts: push(state, operation->number); break;
    case DW_OP_breg0 ... DW_OP_breg31:
        push_register(state, operation->atom - DW_OP_breg0, operation->number);
        break;
    case DW_OP_bregx:       push_register(state, operation->number, operation->number2); break;
    case DW_OP_reg0 ... DW_OP_reg31:
    case DW_OP_regx:
        a = operation->atom == DW_OP_regx ? operation->number : operation->atom - 1U * DW_OP_reg0;
        push_register(state, a, 0);
        state->is_value = true;
        break;
    case DW_OP_call_frame_cfa:
        state->failed |= !state->cfa;
        push(state, state->cfa ? *state->cfa : 0);
        break;
    case DW_OP_stack_value: state->is_value = true; break;
    case DW_OP_nop:         break;
    case DW_OP_dup:         push(state, peek(state, 0)); break;
    case DW_OP_over:        push(state, peek(state, 1)); break;
    case DW_OP_pick:        push(state, peek(state, operation->number)); break;
    case DW_OP_drop:        pop(state); break;
    case DW_OP_swap:        rotate(state, 2); break;
    case DW_OP_rot:         rotate(state, 3); break;
    case DW_OP_deref:       dereference(state, sizeof a); break;
    case DW_OP_deref_size:  dereference(state, operation->number); break;
    case DW_OP_plus_uconst: push(state, pop(state) + operation->number); break;
    case DW_OP_neg:         push(state, -pop(state)); break;
    case DW_OP_not:         push(state, ~pop(state)); break;
    case DW_OP_abs:         a = pop(state); push(state, (int64_t)a < 0 ? -a : a); break;
    default:
        b = pop(state);
        a = pop(state);
        state->failed |= !apply_binary(operation->atom, a, b, &a);
        push(state, a);
    }
    /* clang-format on */
}

/* The index of a branch's target; past the last operation is the end. */
static size_t branch_target(struct evaluation *state, struct sp_expression expression,
                            const Dwarf_Op *branch)
{
    uint64_t offset = branch->offset + BRANCH_SIZE + (uint64_t)(int16_t)branch->number;
    /* Backwards, since the operations that libdw adds at the front have no real offset. */
    for (size_t index = expression.count; index--;)
        if (expression.operations[index].offset == offset)
            return index;
    state->failed |= (int16_t)branch->number < 0;
    return expression.count;
}

bool sp_expression_evaluate(struct sp_expression expression, struct sp_machine *machine,
                            const uint64_t *cfa, uint64_t *result, bool *is_value)
{
    struct evaluation state = {.machine = machine, .cfa = cfa};
    for (size_t next = 0, steps = 0; next < expression.count && !state.failed; steps++) {
        const Dwarf_Op *operation = &expression.operations[next++];
        if (operation->atom != DW_OP_skip && operation->atom != DW_OP_bra)
            apply(&state, operation);
        else if (operation->atom == DW_OP_skip || pop(&state))
            next = branch_target(&state, expression, operation);
        state.failed |= steps == MOST_STEPS;
    }
    *result = pop(&state);
    *is_value = state.is_value;
    return !state.failed;
}
