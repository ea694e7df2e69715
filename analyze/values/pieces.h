/* A DWARF location expression, prepared once so that each sample only has to evaluate it.
 *
 * An object may be in several pieces, each in a register, in memory, or computed. Every piece
 * becomes an expression for the evaluator that CFI uses. Two operations are left for the caller to
 * replace with numbers: DW_OP_addr, which is to be relocated, and DW_OP_entry_value, whose number
 * is a register. A piece that needs anything else is left out, so that it reads as unknown. */
#pragma once

#include "analyze/dwarf/die.h"
#include "analyze/unwind/expression.h"

enum {
    SP_MOST_PIECES = 16,
    SP_MOST_PIECE_OPERATIONS = 48,
    SP_NO_REGISTER = -1,
};

struct sp_piece {
    uint64_t offset, size; /* in the object */
    struct sp_expression expression;
    bool is_value;    /* else the expression gives its address */
    bool needs_frame; /* it counts from the stack pointer or the frame pointer */
    bool reads_registers, reads_memory;
    int in_register; /* if that is all that there is to it; else SP_NO_REGISTER */
};

struct sp_pieces {
    struct sp_piece items[SP_MOST_PIECES];
    size_t count;
};

struct sp_piece_context {
    const struct sp_die *owner; /* of the expression */
    struct sp_arena *arena;
    unsigned sp;
    /* DW_OP_fbreg counts from the CFA, or else from this register. */
    bool base_is_cfa;
    int base_register;
};

SP_MUST_CHECK struct sp_error *sp_pieces_of_expression(const struct sp_piece_context *context,
                                                       struct sp_bytes expression,
                                                       struct sp_pieces *pieces);

/* Of DW_AT_const_value. */
SP_MUST_CHECK struct sp_error *sp_pieces_of_constant(const struct sp_piece_context *context,
                                                     struct sp_dwarf_value constant,
                                                     struct sp_pieces *pieces);

/* The one piece that has all these bytes of the object, or NULL. */
const struct sp_piece *sp_piece_holding(const struct sp_pieces *pieces, uint64_t offset,
                                        uint64_t size);

/* The register, if the expression only names one; else SP_NO_REGISTER. */
int sp_register_of_expression(struct sp_bytes expression);
