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
    bool is_debug_file_alone;       /* `binary` is the debug file, and has no code */
    uint64_t code_shift;            /* then: from an offset in the real binary to its address */
    SP_VECTOR(const struct sp_elf_section *) plt_sections;
    struct sp_arena strings;
};

/* The binary if it has that section, else the debug file if that has; else NULL. */
const struct sp_elf_file *sp_module_file_with(const struct sp_module *module, const char *section);

/* The section of stubs that holds the address, or NULL. */
const struct sp_elf_section *sp_module_plt_at(const struct sp_module *module, uint64_t address);

/* perf cuts an ID to 20 bytes, and in older files pads it to as many. */
bool sp_is_recorded_build_id(struct sp_bytes recorded, struct sp_bytes actual);

/* Sets `binary`, and `info.problem` unless that has the code. */
SP_MUST_CHECK struct sp_error *sp_module_find_binary(struct sp_module *module,
                                                     const struct sp_map_record *mapping);
SP_MUST_CHECK struct sp_error *sp_module_find_debug_file(struct sp_module *module);

/* These two set `binary` if they find a file. The first is for a mapping without an identity. */
SP_MUST_CHECK struct sp_error *sp_module_find_vouched_binary(struct sp_module *module,
                                                             const struct sp_map_record *mapping);
SP_MUST_CHECK struct sp_error *sp_module_find_lone_debug_file(struct sp_module *module,
                                                              const struct sp_map_record *mapping);

/* Where a debug file may be, as far as that can be told without the binary and the network. */
struct sp_finder;
void sp_finder_try_debug_places(struct sp_finder *finder, const struct sp_module *module,
                                struct sp_bytes build_id);
