/* A module's DWARF, with the dwz, .dwo and .dwp files that it refers to. For one thread. */
#pragma once

#include "analyze/dwarf/unit.h"
#include "analyze/module/module.h"

struct sp_debug_info;

/* `*info` is NULL if the module has no DWARF. The module must outlive it. */
SP_MUST_CHECK struct sp_error *sp_debug_info_open(const struct sp_module *module,
                                                  struct sp_debug_info **info);
void sp_debug_info_destroy(struct sp_debug_info *info);
SP_DEFINE_AUTO(struct sp_debug_info, sp_debug_info_destroy)

struct sp_dwarf *sp_debug_info_dwarf(const struct sp_debug_info *info);

/* Also reads the lists that say where variables are, and keeps the rows that end prologues. */
SP_MUST_CHECK struct sp_error *sp_debug_info_read_locations(struct sp_debug_info *info);

/* The unit that has the entries of a loaded one: its split unit if there is one, else itself. Ask
 * once for each. */
SP_MUST_CHECK struct sp_error *sp_debug_info_full_unit(struct sp_debug_info *info,
                                                       struct sp_unit *unit, struct sp_unit **full);

/* What could not be read so far, and the remedy; else NULL. */
const char *sp_debug_info_problem(const struct sp_debug_info *info);
