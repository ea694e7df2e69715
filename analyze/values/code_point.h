/* An address at which arguments are wanted, and whether its frame is as the DWARF assumes.
 *
 * Compilers describe variables for a debugger, which stops between statements. A sample stops
 * anywhere, also in a prologue that has not yet stored a parameter, or in an epilogue that has
 * given up the frame. */
#pragma once

#include "analyze/values/plan.h"
#include "analyze/values/subprograms.h"

/* An address in a subprogram, in some process that has it mapped. */
struct sp_code_point {
    const struct sp_subprogram *subprogram;
    const struct sp_site *site;
    const struct sp_address_space *space;
    uint64_t bias;
    struct sp_arena *arena; /* for all that is planned */
};

struct sp_piece_context sp_piece_context_at(const struct sp_code_point *point,
                                            const struct sp_die *owner);

bool sp_is_past_prologue(const struct sp_code_point *point);

/* Copies a piece to the arena, unless it may not hold at the point. `piece` may be NULL. `from` is
 * where its location became valid, or 0. */
SP_MUST_CHECK struct sp_error *sp_keep_piece(const struct sp_code_point *point,
                                             const struct sp_piece *piece, uint64_t from,
                                             const struct sp_piece **kept);
