/* Which function a stub of the PLT, or a slot of the GOT, leads to. */
#pragma once

#include "analyze/module/symbol_table.h"
#include "formats/base/map.h"

/* Zeroed, it is ready for use with one module. */
struct sp_plt {
    struct sp_map targets; /* from the address of a slot in the GOT to a raw name */
    bool has_targets;
    struct sp_map
        addresses; /* from a slot to the address in this module that the loader puts there */
};

void sp_plt_free(struct sp_plt *plt);

/* `*target` is a raw name, or NULL if the address is in no stub that can be read. */
SP_MUST_CHECK struct sp_error *sp_plt_target(struct sp_plt *plt, const struct sp_module *module,
                                             const struct sp_symbol_table *symbols,
                                             uint64_t address, const char **target);

/* A slot leads to a raw `*name`, or to an `*address` in this module. Both are 0 for what is no
 * slot. */
SP_MUST_CHECK struct sp_error *sp_plt_slot(struct sp_plt *plt, const struct sp_module *module,
                                           const struct sp_symbol_table *symbols, uint64_t slot,
                                           const char **name, uint64_t *address);
