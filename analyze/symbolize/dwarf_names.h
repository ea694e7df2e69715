/* Names the functions of the DWARF. The name comes from the declaration alone, so it is the same
 * for every copy of a function, inlined or not. */
#pragma once

#include "analyze/symbolize/code_index.h"
#include "analyze/symbolize/declaration.h"
#include "analyze/symbolize/symbol_names.h"

struct sp_dwarf_name {
    struct sp_function_name name; /* `function` is NULL if DWARF does not say */
    const char *symbol;
    bool is_terse; /* the unit has only line tables, and a symbol would say more */
};

/* Set the first two, and zero the rest. */
struct sp_dwarf_names {
    struct sp_symbol_names *symbols;
    struct sp_code_index *code;
    struct sp_scopes scopes;
    struct sp_map known;
};

void sp_dwarf_names_free(struct sp_dwarf_names *names);

/* `die` is a function or an inlined call. The name lives as long as the strings of `symbols`. */
SP_MUST_CHECK struct sp_error *sp_name_die(struct sp_dwarf_names *names, const struct sp_die *die,
                                           const struct sp_dwarf_name **name);
