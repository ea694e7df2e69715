/* Where a variable is. Its entry has either one expression for its whole scope, or a list that has
 * one for each range of code. */
#pragma once

#include "analyze/dwarf/die.h"

struct sp_dwarf_location {
    struct sp_bytes expression; /* empty where the variable is nowhere */
    bool is_from_list;
    uint64_t start;      /* of the list's range */
    bool is_later;       /* the list begins with another expression */
    uint64_t list_start; /* of its first range */
};

/* The location that an attribute, such as DW_AT_location, gives at an address. */
struct sp_dwarf_location sp_die_location(const struct sp_die *die, unsigned attribute,
                                         uint64_t address);
