/* Where the DWARF says that a parameter is, and how much of that to believe. Each compiler has
 * locations that are often wrong, and those are left out. */
#pragma once

#include "analyze/dwarf/locations.h"
#include "analyze/values/code_point.h"

/* What the concrete entry of a parameter says. Set the last three. */
struct sp_whereabouts {
    struct sp_pieces now, on_entry;
    struct sp_pieces at_first; /* only for Rust */
    struct sp_dwarf_location location;
    uint64_t function_start;
    bool is_inlined, uses_entry;
};

SP_MUST_CHECK struct sp_error *sp_pieces_at(const struct sp_code_point *point,
                                            const struct sp_die *parameter, uint64_t address,
                                            struct sp_pieces *pieces);

SP_MUST_CHECK struct sp_error *sp_find_whereabouts(const struct sp_code_point *point,
                                                   const struct sp_die *parameter,
                                                   struct sp_whereabouts *where);

/* A register's place among those that pass integer arguments, from 1; else 0. */
unsigned sp_argument_place(const struct sp_code_point *point, int number);

/* Sets the pieces of `planned` that can be trusted. */
SP_MUST_CHECK struct sp_error *sp_plan_field(const struct sp_code_point *point,
                                             const struct sp_whereabouts *where,
                                             struct sp_planned_field *planned);
