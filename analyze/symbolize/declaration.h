/* What DWARF says about a function or a type, gathered from the entries that refer to each other.
 */
#pragma once

#include "analyze/dwarf/die.h"

struct sp_declaration {
    struct sp_die root;              /* the last entry of the chain, which sits in its scope */
    struct sp_die with_parameters;   /* the last that has children, or else the first */
    const char *name, *linkage_name; /* or NULL */
    const char *file;                /* of the definition, or NULL */
    uint32_t line, column;
    bool is_external;
};

SP_MUST_CHECK struct sp_error *sp_declaration_read(const struct sp_die *die,
                                                   struct sp_declaration *declaration);

/* Finds the scopes around entries, for the units that need it. A zeroed one is empty. */
struct sp_scopes {
    struct sp_map by_unit;
};

void sp_scopes_free(struct sp_scopes *scopes);

/* The namespace, type or function around a function or a type. `parent` may be `die`. */
SP_MUST_CHECK struct sp_error *sp_scopes_parent(struct sp_scopes *scopes, const struct sp_die *die,
                                                struct sp_die *parent, bool *found);
