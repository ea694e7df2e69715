/* Where a module's functions start, by their symbols, demangled names and signatures. */
#pragma once

#include "analyze/module/symbol_table.h"
#include "formats/base/arena.h"

struct sp_named_start {
    const char *name;
    uint64_t address;
};

/* Zeroed, it is empty. */
struct sp_name_index {
    SP_VECTOR(struct sp_named_start) starts; /* by name, and then by address */
    struct sp_arena names;
};

/* The table must outlive the index. */
SP_MUST_CHECK struct sp_error *sp_name_index_fill(struct sp_name_index *index,
                                                  const struct sp_symbol_table *table);
void sp_name_index_free(struct sp_name_index *index);

/* Returns how many addresses have the name, and stores the lowest `capacity` of them. */
size_t sp_name_index_find(const struct sp_name_index *index, const char *name, uint64_t *addresses,
                          size_t capacity);
