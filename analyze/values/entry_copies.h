/* Which registers still hold what a function was called with, at each of its instructions.
 *
 * A compiler stops describing a parameter after its last use, and does not say whether it has
 * changed. The machine code does: a register has the value if it has it on every path that leads
 * there. This is for x86-64. Elsewhere, and in code that cannot be followed, none is known to. */
#pragma once

#include "analyze/dwarf/die.h"
#include "analyze/module/module.h"

enum {
    SP_COPIED_REGISTERS = 16,
    SP_FROM_CONSTANT = UINT8_MAX,
};

/* The low `size` bytes are those that the register `origin` had on entry, or those of a small
 * constant, as a caller often passes. */
struct sp_entry_copy {
    uint8_t origin, size;
    int16_t constant;
};

/* By DWARF's numbers. Zeroed, it knows nothing. */
struct sp_entry_copies {
    struct sp_entry_copy registers[SP_COPIED_REGISTERS];
};

struct sp_copy_table;

SP_MUST_CHECK struct sp_error *sp_copy_table_create(const struct sp_module *module,
                                                    const struct sp_die *subprogram, uint64_t entry,
                                                    struct sp_copy_table **table);
void sp_copy_table_destroy(struct sp_copy_table *table);

/* Whether the code shows that it makes no tail call. */
bool sp_copy_table_has_no_tail_call(const struct sp_copy_table *table);

/* Before the instruction that has the address in it. */
struct sp_entry_copies sp_copy_table_at(const struct sp_copy_table *table, uint64_t address);

/* The registers, as bits, that may have changed already while the PC is still at this address. */
uint64_t sp_copy_table_changing_at(const struct sp_copy_table *table, uint64_t address);
