/* The inside of a module, for the code that finds its files and reads names from them. */
#pragma once

#include "analyze/elf/file.h"
#include "analyze/module/module.h"
#include "formats/base/arena.h"

struct sp_module {
    struct sp_module_info info;
    struct sp_module_search search;
    const char *key, *general_key;  /* the names of its attachments, the better one first */
    struct sp_elf_file *binary;     /* NULL if it was not found */
    struct sp_elf_file *debug;      /* NULL unless a separate file has what the binary lacks */
    char *binary_path, *debug_path; /* where they were found; NULL for attachments */
    SP_VECTOR(const struct sp_elf_section *) plt_sections;
    struct sp_arena strings;
};

/* The binary if it has that section, else the debug file if that has; else NULL. */
const struct sp_elf_file *sp_module_file_with(const struct sp_module *module, const char *section);

/* The section of stubs that holds the address, or NULL. */
const struct sp_elf_section *sp_module_plt_at(const struct sp_module *module, uint64_t address);

/* Sets `binary`, or else `info.problem`. */
SP_MUST_CHECK struct sp_error *sp_module_find_binary(struct sp_module *module,
                                                     const struct sp_map_record *mapping);
SP_MUST_CHECK struct sp_error *sp_module_find_debug_file(struct sp_module *module);
