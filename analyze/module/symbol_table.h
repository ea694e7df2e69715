/* The code symbols of a module, from all of its tables, sorted by address. */
#pragma once

#include "analyze/dwarf/spans.h"
#include "analyze/elf/decompress.h"
#include "analyze/module/module.h"

struct sp_symbol {
    const char *name; /* raw, and maybe with "@VERSION" */
    uint64_t address;
    uint64_t end;         /* of its section, unless `has_size` */
    uint32_t source_file; /* numbers the file that a static is private to; else 0 */
    uint8_t type, binding;
    bool has_size;
    bool is_old_version; /* kept only for programs that were linked long ago */
};

struct sp_symbol_table {
    SP_VECTOR(struct sp_symbol) symbols;
    sp_spans by_address; /* the values index `symbols` */
    struct sp_section_copies copies;
};

/* The module must outlive it. */
SP_MUST_CHECK struct sp_error *sp_symbol_table_create(const struct sp_module *module,
                                                      struct sp_symbol_table **table);
void sp_symbol_table_destroy(struct sp_symbol_table *table);
SP_DEFINE_AUTO(struct sp_symbol_table, sp_symbol_table_destroy)

/* The most public name of the code at an address, or NULL. A symbol without a size is taken to
 * reach the next one, which the caller may want to check. */
const struct sp_symbol *sp_symbol_table_find(const struct sp_symbol_table *table, uint64_t address);

/* The most public of the symbols that start exactly there, or NULL. */
const struct sp_symbol *sp_symbol_table_at(const struct sp_symbol_table *table, uint64_t address,
                                           bool only_ifuncs);

/* Higher for a name that a programmer is more likely to have written. */
unsigned sp_symbol_publicity(const struct sp_symbol *symbol);
/* A total order, which breaks the ties in publicity. */
bool sp_symbol_is_preferred(const struct sp_symbol *symbol, const struct sp_symbol *other);

/* Entry `index` of a symbol table as it is stored, with a name that is "" if it cannot be read. */
struct sp_raw_symbols {
    struct sp_bytes entries, names;
    bool is_64_bit;
};
struct sp_raw_symbols sp_raw_symbols_of(const struct sp_elf_file *file,
                                        const struct sp_elf_section *section);
bool sp_raw_symbol(const struct sp_raw_symbols *symbols, uint64_t index, Elf64_Sym *entry,
                   const char **name);
