#include "analyze/values/whereabouts.h"

struct sp_error *sp_pieces_at(const struct sp_code_point *point, const struct sp_die *parameter,
                              uint64_t address, struct sp_pieces *pieces)
{
    const struct sp_piece_context context = sp_piece_context_at(point, parameter);
    struct sp_dwarf_location location = sp_die_location(parameter, DW_AT_location, address);
    return sp_pieces_of_expression(&context, location.expression, pieces);
}

struct sp_error *sp_find_whereabouts(const struct sp_code_point *point,
                                     const struct sp_die *parameter, struct sp_whereabouts *where)
{
    const struct sp_piece_context context = sp_piece_context_at(point, parameter);
    struct sp_dwarf_value constant;
    if (sp_die_attribute(parameter, DW_AT_const_value, &constant))
        return sp_pieces_of_constant(&context, constant, &where->now);
    where->location = sp_die_location(parameter, DW_AT_location, point->site->address);
    SP_TRY(sp_pieces_of_expression(&context, where->location.expression, &where->now));
    if (point->subprogram->is_rust && where->location.is_later)
        SP_TRY(sp_pieces_at(point, parameter, where->location.list_start, &where->at_first));
    if (!where->uses_entry)
        return NULL;
    return sp_pieces_at(point, parameter, point->subprogram->entry, &where->on_entry);
}

static bool is_in_callee_saved(const struct sp_code_point *point, const struct sp_piece *piece)
{
    return piece->in_register != SP_NO_REGISTER &&
           sp_site_architecture(point->site)->callee_saved & SP_REGISTER_BIT(piece->in_register);
}

/* One location for a whole function is where the parameter will be, and not where it has always
 * been. Optimized code stores it there late, or never. */
static const struct sp_piece *check_single_location(const struct sp_code_point *point,
                                                    bool is_inlined, const struct sp_piece *piece,
                                                    struct sp_planned_field *planned)
{
    const struct sp_subprogram *subprogram = point->subprogram;
    if (piece->is_value) {
        bool is_copied = !is_inlined && is_in_callee_saved(point, piece);
        return is_copied && !sp_is_past_prologue(point) ? NULL : piece;
    }
    /* LLVM's callers do not fill in a struct on the stack that they know to be unused. */
    if (is_inlined ||
        (planned->field.is_member && subprogram->is_from_llvm && subprogram->is_optimized))
        return NULL;
    /* A frame that is aligned anew is reached through a register, which prologue and epilogue
     * change. */
    if (!subprogram->is_optimized && (!sp_is_past_prologue(point) || piece->reads_registers))
        return NULL;
    planned->must_be_above_cfa = subprogram->is_optimized;
    return piece;
}

unsigned sp_argument_place(const struct sp_code_point *point, int number)
{
    static const uint8_t on_x86_64[SP_MAX_REGISTERS] = {
        [5] = 1, [4] = 2, [1] = 3, [2] = 4, [8] = 5, [9] = 6};
    enum {
        ON_AARCH64 = 8
    };
    if (number == SP_NO_REGISTER)
        return 0;
    if (sp_site_architecture(point->site)->arch == SP_ARCH_X86_64)
        return on_x86_64[number];
    return number < ON_AARCH64 ? (unsigned)number + 1 : 0;
}

static bool is_often_wrong(const struct sp_subprogram *subprogram, bool is_inlined,
                           const struct sp_piece *piece, const struct sp_argument_field *field)
{
    /* An inlined call's argument that LLVM has rewritten as a formula, or taken apart, may name a
     * register that holds an earlier or later step of the computation. */
    bool is_formula = piece->is_value && piece->in_register == SP_NO_REGISTER;
    if (subprogram->is_from_llvm && is_inlined && piece->reads_registers &&
        (is_formula || (field->is_member && piece->is_value)))
        return true;
    /* Of a struct that is passed by a hidden pointer, callers fill in only what will be read. */
    if (subprogram->is_optimized && field->is_member && !piece->is_value && piece->reads_registers)
        return true;
    /* When LLVM spills what a value is computed from, it computes with the slot's address. */
    if (subprogram->is_from_llvm)
        return piece->is_value && piece->needs_frame && !piece->reads_memory;
    /* gcc takes a register into which a struct's member was shifted for the member itself. */
    return field->is_member && piece->in_register != SP_NO_REGISTER;
}

/* The register in which the subprogram got what a piece holds at an address, or SP_NO_REGISTER. */
static int origin_of(const struct sp_code_point *point, uint64_t address,
                     const struct sp_piece *piece, const struct sp_argument_field *field)
{
    const Dwarf_Op *operations = piece->expression.operations;
    if (piece->expression.count == 2 && operations[0].atom == DW_OP_entry_value &&
        operations[1].atom == DW_OP_nop)
        return (int)operations[0].number;
    if (piece->in_register == SP_NO_REGISTER || piece->in_register >= SP_COPIED_REGISTERS)
        return SP_NO_REGISTER;
    struct sp_entry_copy copy =
        sp_copy_table_at(point->subprogram->copies, address).registers[piece->in_register];
    return copy.origin == SP_FROM_CONSTANT || copy.size < field->size ? SP_NO_REGISTER
                                                                      : copy.origin;
}

/* Where an inlined function reads only some bits of a number, LLVM may not compute the others, and
 * still names its place. What the outer function was called with has not been computed. */
static bool may_lack_bits(const struct sp_code_point *point, const struct sp_piece *piece,
                          const struct sp_argument_field *field)
{
    if (!point->subprogram->is_from_llvm || !point->subprogram->is_optimized ||
        field->kind == SP_SCALAR_BOOLEAN || field->kind == SP_SCALAR_POINTER)
        return false;
    return (piece->reads_registers || piece->needs_frame) &&
           origin_of(point, point->site->address, piece, field) == SP_NO_REGISTER;
}

/* rustc lets an inlined function assign to a variable that its caller has passed for the last time.
 * So a location counts only if it holds what the function began with. */
static bool may_be_reused(const struct sp_code_point *point, const struct sp_whereabouts *where,
                          const struct sp_piece *piece, const struct sp_argument_field *field)
{
    if (!point->subprogram->is_rust || !point->subprogram->is_optimized)
        return false;
    if (where->location.list_start > where->function_start)
        return true;
    if (!where->location.is_later)
        return false;
    const struct sp_piece *first = sp_piece_holding(&where->at_first, field->offset, field->size);
    int origin = origin_of(point, point->site->address, piece, field);
    return !first || origin == SP_NO_REGISTER ||
           origin != origin_of(point, where->location.list_start, first, field);
}

struct sp_error *sp_plan_field(const struct sp_code_point *point,
                               const struct sp_whereabouts *where, struct sp_planned_field *planned)
{
    const struct sp_argument_field *field = &planned->field;
    const struct sp_piece *now = sp_piece_holding(&where->now, field->offset, field->size);
    if (now && is_often_wrong(point->subprogram, where->is_inlined, now, field))
        now = NULL;
    if (now && where->is_inlined && may_lack_bits(point, now, field))
        now = NULL;
    if (now && may_be_reused(point, where, now, field))
        now = NULL;
    if (now && !where->location.is_from_list)
        now = check_single_location(point, where->is_inlined, now, planned);
    SP_TRY(sp_keep_piece(point, now, where->location.start, &planned->now));

    const struct sp_piece *first = sp_piece_holding(&where->on_entry, field->offset, field->size);
    if (first && sp_argument_place(point, first->in_register))
        SP_TRY(sp_keep_piece(point, first, 0, &planned->on_entry));
    return NULL;
}
