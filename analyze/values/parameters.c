#include "analyze/values/parameters.h"

#include "analyze/dwarf/locations.h"
#include "analyze/symbolize/declaration.h"

enum {
    MOST_PARAMETERS = 64,
    MOST_ORIGINS = 8,
    LONGEST_CALL = 16,
};

static struct sp_piece_context context_of(const struct sp_code_point *point,
                                          const struct sp_die *owner)
{
    const struct sp_subprogram *subprogram = point->subprogram;
    struct sp_bytes base =
        sp_die_location(&subprogram->die, DW_AT_frame_base, point->site->address).expression;
    return (struct sp_piece_context){
        .owner = owner,
        .arena = point->arena,
        .sp = sp_site_architecture(point->site)->sp,
        .base_is_cfa = base.size == 1 && base.data[0] == DW_OP_call_frame_cfa,
        .base_register = sp_register_of_expression(base),
    };
}

/* Whether the CFA is found in the same way at two addresses of the point's file. */
static struct sp_error *have_same_frame(const struct sp_code_point *point, uint64_t one,
                                        uint64_t other, bool *is_same)
{
    const struct sp_site *a, *b;
    SP_TRY(sp_site_at(point->space, one + point->bias, &a));
    SP_TRY(sp_site_at(point->space, other + point->bias, &b));
    *is_same = a && b && a->rule->kind == SP_RULE_SIMPLE && b->rule->kind == SP_RULE_SIMPLE &&
               a->rule->cfa_register == b->rule->cfa_register &&
               a->rule->cfa_offset == b->rule->cfa_offset;
    return NULL;
}

/* A cold part may lie before the entry. */
static bool is_past_prologue(const struct sp_code_point *point)
{
    const struct sp_subprogram *subprogram = point->subprogram;
    uint64_t address = point->site->address;
    return subprogram->body && (address >= subprogram->body || address < subprogram->entry);
}

/* LLVM counts from the frame as it is in the function's body, whatever has been pushed or popped.
 * `from` is where the location became valid, if that is known. */
static struct sp_error *is_frame_settled(const struct sp_code_point *point, uint64_t from,
                                         bool *is_settled)
{
    const struct sp_subprogram *subprogram = point->subprogram;
    uint64_t here = point->site->address;
    bool is_as_on_entry;
    *is_settled = false;
    SP_TRY(have_same_frame(point, here, subprogram->entry, &is_as_on_entry));
    if (is_as_on_entry || !is_past_prologue(point))
        return NULL;
    SP_TRY(have_same_frame(point, here, SP_MAX(from, subprogram->body), is_settled));
    if (!*is_settled)
        return NULL;
    /* The location may have begun in the epilogue. Where the frame is set up late, the body's first
     * line cannot tell. */
    bool is_set_up_late;
    SP_TRY(have_same_frame(point, subprogram->body, subprogram->entry, &is_set_up_late));
    return have_same_frame(point, here, is_set_up_late && from ? from - 1 : subprogram->body,
                           is_settled);
}

/* Copies a piece to the arena, unless it may not hold at the point. `piece` may be NULL. */
static struct sp_error *keep_piece(const struct sp_code_point *point, const struct sp_piece *piece,
                                   uint64_t from, const struct sp_piece **kept)
{
    bool holds = piece != NULL;
    *kept = NULL;
    if (holds && piece->needs_frame && point->subprogram->is_from_llvm)
        SP_TRY(is_frame_settled(point, from, &holds));
    if (holds)
        SP_TRY_ALLOC(*kept = sp_arena_copy(point->arena, piece, sizeof *piece));
    return NULL;
}

/* What the concrete entry of a parameter says. */
struct whereabouts {
    struct sp_pieces now, on_entry;
    struct sp_pieces at_first; /* only for Rust */
    struct sp_dwarf_location location;
    uint64_t function_start;
    bool is_inlined, uses_entry;
};

static struct sp_error *find_inlined_start(const struct sp_die *call, uint64_t *start)
{
    SP_AUTO_VECTOR sp_spans ranges = {0};
    SP_TRY(sp_die_add_ranges(call, 0, &ranges));
    *start = UINT64_MAX;
    SP_FOR_EACH (range, &ranges)
        *start = SP_MIN(*start, range->start);
    return NULL;
}

static struct sp_error *find_pieces_at(const struct sp_code_point *point,
                                       const struct sp_die *parameter, uint64_t address,
                                       struct sp_pieces *pieces)
{
    const struct sp_piece_context context = context_of(point, parameter);
    struct sp_dwarf_location location = sp_die_location(parameter, DW_AT_location, address);
    return sp_pieces_of_expression(&context, location.expression, pieces);
}

static struct sp_error *find_whereabouts(const struct sp_code_point *point,
                                         const struct sp_die *parameter, struct whereabouts *where)
{
    const struct sp_piece_context context = context_of(point, parameter);
    struct sp_dwarf_value constant;
    if (sp_die_attribute(parameter, DW_AT_const_value, &constant))
        return sp_pieces_of_constant(&context, constant, &where->now);
    where->location = sp_die_location(parameter, DW_AT_location, point->site->address);
    SP_TRY(sp_pieces_of_expression(&context, where->location.expression, &where->now));
    if (point->subprogram->is_rust && where->location.is_later)
        SP_TRY(find_pieces_at(point, parameter, where->location.list_start, &where->at_first));
    if (!where->uses_entry)
        return NULL;
    return find_pieces_at(point, parameter, point->subprogram->entry, &where->on_entry);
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
        return is_copied && !is_past_prologue(point) ? NULL : piece;
    }
    /* LLVM's callers do not fill in a struct on the stack that they know to be unused. */
    if (is_inlined ||
        (planned->field.is_member && subprogram->is_from_llvm && subprogram->is_optimized))
        return NULL;
    /* A frame that is aligned anew is reached through a register, which prologue and epilogue
     * change. */
    if (!subprogram->is_optimized && (!is_past_prologue(point) || piece->reads_registers))
        return NULL;
    planned->must_be_above_cfa = subprogram->is_optimized;
    return piece;
}

/* A register's place among those that pass integer arguments, from 1; else 0. */
static unsigned argument_place(const struct sp_code_point *point, int number)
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
static bool may_be_reused(const struct sp_code_point *point, const struct whereabouts *where,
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

static struct sp_error *plan_field(const struct sp_code_point *point,
                                   const struct whereabouts *where,
                                   struct sp_planned_field *planned)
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
    SP_TRY(keep_piece(point, now, where->location.start, &planned->now));

    const struct sp_piece *first = sp_piece_holding(&where->on_entry, field->offset, field->size);
    if (first && argument_place(point, first->in_register))
        SP_TRY(keep_piece(point, first, 0, &planned->on_entry));
    return NULL;
}

/* The offsets of the parameters of one entry. */
struct parameter_list {
    struct sp_unit *unit;
    uint64_t offsets[MOST_PARAMETERS];
    size_t count;
};

static void list_parameters(const struct sp_die *function, struct parameter_list *list)
{
    struct sp_die child;
    list->unit = function->unit;
    list->count = 0;
    for (struct sp_die_walk walk = sp_die_walk_below(function);
         list->count < MOST_PARAMETERS && sp_die_walk_next(&walk, SP_DIE_ANY, &child);)
        if (walk.depth == 1 && child.tag == DW_TAG_formal_parameter)
            list->offsets[list->count++] = child.offset;
}

/* The last of the chain of abstract origins. A specification is a mere declaration, whose
 * parameters have no names and are not referred to. */
static struct sp_error *find_abstract(const struct sp_die *concrete, struct sp_die *abstract)
{
    struct sp_dwarf_value origin;
    bool found = true;
    *abstract = *concrete;
    for (int i = 0;
         found && i < MOST_ORIGINS && sp_die_attribute(abstract, DW_AT_abstract_origin, &origin);
         i++)
        SP_TRY(sp_die_follow_value(abstract, origin, abstract, &found));
    return NULL;
}

/* A copy of a function leaves out the parameters that it has no use for. */
static struct sp_error *find_concrete(const struct parameter_list *concrete,
                                      const struct sp_die *declared, struct sp_die *parameter,
                                      bool *found)
{
    *found = false;
    for (size_t i = 0; i < concrete->count && !*found; i++) {
        struct sp_die abstract;
        if (!sp_die_read(concrete->unit, concrete->offsets[i], parameter))
            continue;
        SP_TRY(find_abstract(parameter, &abstract));
        *found = sp_die_key(&abstract) == sp_die_key(declared);
    }
    return NULL;
}

/* An assignment to a parameter may need no instruction, and then has been made already at the
 * entry. That shows as a computed value there, or as registers that repeat or are out of order. */
static struct sp_error *check_entry(const struct sp_code_point *point,
                                    const struct parameter_list *parameters, bool *is_as_passed)
{
    unsigned last_place = 0;
    *is_as_passed = true;
    for (size_t i = 0; i < parameters->count; i++) {
        struct sp_die parameter;
        struct sp_dwarf_value constant;
        struct sp_pieces pieces;
        if (!sp_die_read(parameters->unit, parameters->offsets[i], &parameter))
            continue;
        if (point->subprogram->is_from_llvm &&
            sp_die_attribute(&parameter, DW_AT_const_value, &constant))
            *is_as_passed = false;
        SP_TRY(find_pieces_at(point, &parameter, point->subprogram->entry, &pieces));
        for (const struct sp_piece *piece = pieces.items; piece < pieces.items + pieces.count;
             piece++) {
            unsigned place = argument_place(point, piece->in_register);
            if ((place && place <= last_place) ||
                (piece->is_value && piece->in_register == SP_NO_REGISTER))
                *is_as_passed = false;
            last_place = SP_MAX(last_place, place);
        }
    }
    return NULL;
}

/* The members of a parameter pack share one name. */
static bool has_name(const sp_planned_fields *fields, size_t first, const char *name)
{
    for (size_t i = first; i < fields->count; i++)
        if (strcmp(fields->items[i].field.name, name) == 0)
            return true;
    return false;
}

struct sp_error *sp_plan_parameters(const struct sp_code_point *point,
                                    const struct sp_die *function, uint32_t level,
                                    sp_planned_fields *fields)
{
    struct sp_die abstract;
    struct parameter_list declared, concrete;
    SP_TRY(find_abstract(function, &abstract));
    list_parameters(&abstract, &declared);
    list_parameters(function, &concrete);
    bool is_inlined = function->tag == DW_TAG_inlined_subroutine, uses_entry = false;
    uint64_t start = point->subprogram->entry;
    if (is_inlined)
        SP_TRY(find_inlined_start(function, &start));
    else
        SP_TRY(check_entry(point, &concrete, &uses_entry));

    size_t first = fields->count;
    for (size_t i = 0; i < declared.count; i++) {
        struct sp_die declaration, parameter;
        if (!sp_die_read(declared.unit, declared.offsets[i], &declaration) ||
            !sp_die_string(&declaration, SP_DIE_NAME))
            continue;
        /* What the compiler adds, apart from `this`, is often not passed at all. */
        if (i > 0 && sp_die_number(&declaration, SP_DIE_ARTIFICIAL))
            continue;
        struct sp_argument_fields parts;
        SP_TRY(sp_fields_of(&declaration, sp_die_string(&declaration, SP_DIE_NAME), point->arena,
                            &parts));
        struct whereabouts where = {
            .function_start = start, .is_inlined = is_inlined, .uses_entry = uses_entry};
        bool is_described;
        SP_TRY(find_concrete(&concrete, &declaration, &parameter, &is_described));
        if (is_described && parts.count)
            SP_TRY(find_whereabouts(point, &parameter, &where));

        for (size_t j = 0; j < parts.count; j++) {
            struct sp_planned_field planned = {.field = parts.items[j],
                                               .level = level,
                                               .position = (uint32_t)(fields->count - first)};
            if (has_name(fields, first, planned.field.name))
                continue;
            SP_TRY(plan_field(point, &where, &planned));
            SP_TRY(sp_vector_push(fields, planned));
        }
    }
    return NULL;
}

/* An attribute of a call site, whose expression gives a value and not a place. */
static struct sp_error *plan_call_value(const struct sp_code_point *point,
                                        const struct sp_die *owner, unsigned name,
                                        unsigned gnu_name, const struct sp_piece **value)
{
    struct sp_bytes expression = sp_die_location(owner, name, point->site->address).expression;
    if (!expression.size)
        expression = sp_die_location(owner, gnu_name, point->site->address).expression;
    const struct sp_piece_context context = context_of(point, owner);
    struct sp_pieces pieces;
    *value = NULL;
    SP_TRY(sp_pieces_of_expression(&context, expression, &pieces));
    struct sp_piece *piece = &pieces.items[0];
    if (pieces.count != 1 || piece->offset ||
        (piece->reads_registers && point->subprogram->has_stale_call_values))
        return NULL;
    piece->is_value = true;
    return keep_piece(point, piece, 0, value);
}

static uint64_t direct_target(const struct sp_site *site)
{
    uint8_t buffer[LONGEST_CALL];
    uint64_t return_address = site->address + 1;
    int64_t distance;
    struct sp_code code = sp_site_code(site, return_address, sizeof buffer, 0, buffer);
    if (sp_site_architecture(site)->call_before(code, &distance) != SP_DIRECT_CALL)
        return 0;
    return return_address + (uint64_t)distance;
}

struct sp_error *sp_plan_call(const struct sp_code_point *point, struct sp_planned_call *call)
{
    struct sp_die site, child;
    call->target = direct_target(point->site);
    if (!sp_subprogram_call_site(point->subprogram, point->site->address + 1, &site))
        return NULL;
    SP_TRY(sp_call_site_callee(&site, &call->target_name));
    SP_TRY(plan_call_value(point, &site, DW_AT_call_target, DW_AT_GNU_call_site_target,
                           &call->target_value));

    struct sp_passed_register registers[SP_MAX_REGISTERS];
    size_t count = 0;
    for (struct sp_die_walk walk = sp_die_walk_below(&site);
         count < SP_MAX_REGISTERS && sp_die_walk_next(&walk, SP_DIE_ANY, &child);) {
        struct sp_passed_register *passed = &registers[count];
        passed->number = sp_register_of_expression(
            sp_die_location(&child, DW_AT_location, point->site->address).expression);
        SP_TRY(plan_call_value(point, &child, DW_AT_call_value, DW_AT_GNU_call_site_value,
                               &passed->value));
        if (passed->number != SP_NO_REGISTER && passed->value)
            count++;
    }
    call->register_count = count;
    SP_TRY_ALLOC(call->registers =
                     sp_arena_copy(point->arena, registers, count * sizeof *registers));
    return NULL;
}
