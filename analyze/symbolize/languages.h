/* The symbols of OCaml, D and Ada, spelled as in their source. Each function takes `name->function`
 * as a symbol without suffixes, and leaves one that it cannot read as it is. */
#pragma once

#include "analyze/module/symbol_table.h"
#include "analyze/symbolize/symbolizer.h"
#include "formats/base/arena.h"

bool sp_is_ocaml_symbol(const char *symbol);
SP_MUST_CHECK struct sp_error *sp_spell_ocaml(struct sp_arena *arena,
                                              struct sp_function_name *name);

bool sp_is_d_symbol(const char *symbol);
SP_MUST_CHECK struct sp_error *sp_spell_d(struct sp_arena *arena, struct sp_function_name *name);

/* GNAT's symbols could be C's, so the caller must know the language from elsewhere: from DWARF, or
 * from the other symbols that GNAT puts in a module. */
bool sp_may_be_ada_symbol(const char *symbol);
bool sp_has_ada_symbols(const struct sp_symbol_table *table);
SP_MUST_CHECK struct sp_error *sp_spell_ada(struct sp_arena *arena, struct sp_function_name *name);
