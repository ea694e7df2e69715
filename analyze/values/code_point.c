#include "analyze/values/code_point.h"

#include "analyze/dwarf/locations.h"

struct sp_piece_context sp_piece_context_at(const struct sp_code_point *point,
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
bool sp_is_past_prologue(const struct sp_code_point *point)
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
    if (is_as_on_entry || !sp_is_past_prologue(point))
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

struct sp_error *sp_keep_piece(const struct sp_code_point *point, const struct sp_piece *piece,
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
