#include "analyze/unwind/cfi.h"

#include <dwarf.h>
#include <errno.h>

/* libdw's answer for one register. Short expressions are put in `scratch`. */
struct column {
    Dwarf_Op scratch[3];
    struct sp_expression expression;
    bool undefined;
};

static void read_column(Dwarf_Frame *frame, unsigned number, struct column *column)
{
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    bool failed = dwarf_frame_register(frame, (int)number, column->scratch, &operations, &count);
    column->expression = (struct sp_expression){operations, failed ? 0 : count};
    column->undefined = !failed && !count && operations;
}

static bool is_cfa_relative(struct sp_expression expression, int16_t *offset)
{
    const Dwarf_Op *operations = expression.operations;
    if (expression.count != 2 || operations[0].atom != DW_OP_call_frame_cfa ||
        operations[1].atom != DW_OP_plus_uconst)
        return false;
    *offset = (int16_t)operations[1].number;
    return *offset && (uint64_t)*offset == operations[1].number;
}

static bool is_the_cfa(struct sp_expression expression)
{
    return expression.count == 2 && expression.operations[0].atom == DW_OP_call_frame_cfa &&
           expression.operations[1].atom == DW_OP_stack_value;
}

/* An "undefined" callee-saved register counts as unchanged: libdw says so of an unmentioned rbx. */
static bool compile_simple(Dwarf_Frame *frame, struct sp_expression cfa, unsigned return_column,
                           const struct sp_architecture *architecture, struct sp_rule *rule)
{
    const Dwarf_Op *base = cfa.operations;
    if (rule->signal_frame || return_column != architecture->return_column || cfa.count != 1 ||
        base->atom != DW_OP_bregx || base->number >= SP_MAX_REGISTERS ||
        (uint64_t)(int32_t)base->number2 != base->number2)
        return false;
    rule->cfa_register = (uint8_t)base->number;
    rule->cfa_offset = (int32_t)base->number2;

    struct column column;
    read_column(frame, architecture->sp, &column);
    if (column.expression.count && !is_the_cfa(column.expression))
        return false;
    read_column(frame, return_column, &column);
    if (column.expression.count ? !is_cfa_relative(column.expression, &rule->return_offset)
                                : !architecture->has_link_register)
        return false;
    for (uint64_t mask = architecture->callee_saved; mask; mask &= mask - 1) {
        unsigned number = (unsigned)__builtin_ctzll(mask);
        int16_t offset;
        read_column(frame, number, &column);
        if (!column.expression.count)
            continue;
        if (!is_cfa_relative(column.expression, &offset))
            return false;
        rule->saved_registers[rule->saved_count] = (uint8_t)number;
        rule->saved_offsets[rule->saved_count++] = offset;
        if (number == architecture->fp)
            rule->fp_offset = offset;
    }
    return true;
}

static struct sp_error *keep(struct sp_arena *storage, struct sp_expression expression,
                             struct sp_expression *kept)
{
    kept->count = expression.count;
    if (kept->count)
        SP_TRY_ALLOC(kept->operations = sp_arena_copy(storage, expression.operations,
                                                      expression.count * sizeof(Dwarf_Op)));
    return NULL;
}

static struct sp_error *compile_general(Dwarf_Frame *frame, struct sp_expression cfa,
                                        unsigned return_column,
                                        const struct sp_architecture *architecture,
                                        struct sp_arena *storage, struct sp_rule *rule)
{
    struct sp_general_rule *general = sp_arena_allocate(storage, sizeof *general);
    struct column column;
    SP_TRY_ALLOC(general);
    SP_TRY(keep(storage, cfa, &general->cfa));
    for (unsigned number = 0; number < architecture->pc; number++) {
        read_column(frame, number, &column);
        SP_TRY(keep(storage, column.expression, &general->registers[number]));
    }
    read_column(frame, return_column, &column);
    const Dwarf_Op unchanged = {.atom = DW_OP_regx, .number = return_column};
    if (!column.expression.count && return_column != architecture->pc)
        column.expression = (struct sp_expression){&unchanged, 1};
    SP_TRY(keep(storage, column.expression, &general->return_address));
    *rule = (struct sp_rule){
        .kind = SP_RULE_GENERAL, .signal_frame = rule->signal_frame, .general = general};
    return NULL;
}

static struct sp_error *compile(Dwarf_CFI *cfi, uint64_t address,
                                const struct sp_architecture *architecture,
                                struct sp_arena *storage, struct sp_rule *rule)
{
    Dwarf_Frame *found;
    if (dwarf_cfi_addrframe(cfi, address, &found) != 0)
        return NULL;
    SP_AUTO_FREE Dwarf_Frame *frame = found;
    int return_column = dwarf_frame_info(frame, NULL, NULL, &rule->signal_frame);
    if (return_column < 0 || return_column >= SP_MAX_REGISTERS)
        return NULL;

    struct column column;
    read_column(frame, (unsigned)return_column, &column);
    if (column.undefined) {
        rule->kind = SP_RULE_OUTERMOST;
        return NULL;
    }
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_cfa(frame, &operations, &count) != 0 || !count)
        return NULL;
    struct sp_expression cfa = {operations, count};
    if (!compile_simple(frame, cfa, (unsigned)return_column, architecture, rule))
        return compile_general(frame, cfa, (unsigned)return_column, architecture, storage, rule);
    rule->kind = SP_RULE_SIMPLE;
    return NULL;
}

struct sp_error *sp_cfi_compile(Dwarf_CFI *cfi, uint64_t address,
                                const struct sp_architecture *architecture,
                                struct sp_arena *storage, struct sp_rule *rule)
{
    *rule = (struct sp_rule){.kind = SP_RULE_NONE};
    if (!cfi)
        return NULL;
    /* libdw's error codes are private, so only errno tells a lack of memory from a lack of CFI. */
    errno = 0;
    SP_TRY(compile(cfi, address, architecture, storage, rule));
    return errno == ENOMEM ? sp_error_no_memory() : NULL;
}
