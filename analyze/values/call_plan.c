#include "analyze/values/call_plan.h"

#include "analyze/dwarf/locations.h"

/* An attribute of a call site, whose expression gives a value and not a place. */
static struct sp_error *plan_call_value(const struct sp_code_point *point,
                                        const struct sp_die *owner, unsigned name,
                                        unsigned gnu_name, const struct sp_piece **value)
{
    struct sp_bytes expression = sp_die_location(owner, name, point->site->address).expression;
    if (!expression.size)
        expression = sp_die_location(owner, gnu_name, point->site->address).expression;
    const struct sp_piece_context context = sp_piece_context_at(point, owner);
    struct sp_pieces pieces;
    *value = NULL;
    SP_TRY(sp_pieces_of_expression(&context, expression, &pieces));
    struct sp_piece *piece = &pieces.items[0];
    if (pieces.count != 1 || piece->offset ||
        (piece->reads_registers && point->subprogram->has_stale_call_values))
        return NULL;
    piece->is_value = true;
    return sp_keep_piece(point, piece, 0, value);
}

struct sp_error *sp_plan_call(const struct sp_code_point *point, struct sp_planned_call *call)
{
    struct sp_die site, child;
    sp_site_call(point->site, &call->target);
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
