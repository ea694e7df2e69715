/* What the symbols of a module say about which names are one function. */
#pragma once

#include "analyze/module/symbol_table.h"
#include "analyze/symbolize/symbolizer.h"
#include "formats/base/interner.h"
#include "formats/base/map.h"

/* Set the first three, and zero the rest. Each index is built when it is first needed. */
struct sp_symbol_names {
    const struct sp_module *module;
    const struct sp_symbol_table *table;
    struct sp_arena *strings;

    bool has_stems;
    struct sp_interner stems;
    SP_VECTOR(uint32_t) last_of_stem; /* by stem: a symbol's index plus 1 */
    SP_VECTOR(uint32_t) previous;     /* by symbol: the same for the one before with its stem */

    bool has_variants;
    struct sp_map variants; /* from the start of a variant to its IFUNC symbol */

    bool knows_of_ada, is_ada;
};

void sp_symbol_names_free(struct sp_symbol_names *names);

/* The function of which the symbol is the whole, a part or a clone. */
SP_MUST_CHECK struct sp_error *sp_name_symbol(struct sp_symbol_names *names,
                                              const struct sp_symbol *symbol,
                                              struct sp_function_name *name);

/* If the function that starts at the address is a variant of an IFUNC, replaces `name` with that.
 */
SP_MUST_CHECK struct sp_error *sp_name_variant(struct sp_symbol_names *names, uint64_t start,
                                               struct sp_function_name *name, bool *is_variant);

/* The most public name of the code that has a symbol with this C name, if that is not the name
 * itself; else NULL. */
SP_MUST_CHECK struct sp_error *sp_find_public_alias(struct sp_symbol_names *names, const char *name,
                                                    const struct sp_symbol **alias);
