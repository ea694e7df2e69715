/* Which unit describes an address. */
#pragma once

#include "analyze/dwarf/die.h"

/* Zeroed, it is ready for use with one sp_dwarf. */
struct sp_unit_index {
    sp_spans listed;   /* from .debug_aranges */
    sp_spans unlisted; /* from the root entries of the other units, which takes longer */
    bool *is_listed;   /* by unit */
    bool has_unlisted;
};

void sp_unit_index_free(struct sp_unit_index *index);

/* `*unit` is loaded, or NULL. */
SP_MUST_CHECK struct sp_error *sp_unit_index_find(struct sp_unit_index *index,
                                                  struct sp_dwarf *dwarf, uint64_t address,
                                                  struct sp_unit **unit);
