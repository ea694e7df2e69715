/* The inside of sp_debug_info, shared with the code that finds its further files. */
#pragma once

#include "analyze/elf/decompress.h"
#include "analyze/module/debug_info.h"
#include "analyze/module/finder.h"

/* A file beside the binary and its debug file. */
struct sp_debug_part {
    struct sp_elf_file *file;
    enum sp_file_role role;
    const char *name; /* as an attachment */
};

struct sp_debug_info {
    const struct sp_module *module;
    const char *path; /* of the file with the DWARF, or else of the binary as it was mapped */
    struct sp_dwarf *dwarf;
    SP_VECTOR(struct sp_dwarf *) all_dwarf;
    SP_VECTOR(struct sp_debug_part) parts;
    struct sp_section_copies copies;
    struct sp_arena strings;

    bool package_sought;
    struct sp_dwarf_sections package;
    struct sp_bytes package_index;

    const char *missing_file; /* the first in the alphabet, so that the order of use is no matter */
    const char *problem;
};

/* `suffix` is "" or ".dwo". */
SP_MUST_CHECK struct sp_error *sp_read_dwarf_sections(const struct sp_elf_file *file,
                                                      const char *suffix,
                                                      struct sp_section_copies *copies,
                                                      struct sp_dwarf_sections *sections);

SP_MUST_CHECK struct sp_error *sp_read_location_sections(const struct sp_elf_file *file,
                                                         const char *suffix,
                                                         struct sp_section_copies *copies,
                                                         struct sp_dwarf_sections *sections);

/* `info` owns what these two give. `*file` is NULL if the finder found none. */
SP_MUST_CHECK struct sp_error *sp_debug_info_add_dwarf(struct sp_debug_info *info,
                                                       const struct sp_dwarf_sections *sections,
                                                       struct sp_dwarf **dwarf);
SP_MUST_CHECK struct sp_error *sp_debug_info_add_part(struct sp_debug_info *info,
                                                      struct sp_finder *finder,
                                                      struct sp_debug_part part,
                                                      const struct sp_elf_file **file);

SP_MUST_CHECK struct sp_error *sp_debug_info_note_missing(struct sp_debug_info *info,
                                                          const char *name);

/* A name relative to the binary, and to its debug file. */
void sp_finder_try_beside(struct sp_finder *finder, const struct sp_debug_info *info,
                          const char *name);

SP_MUST_CHECK struct sp_error *sp_debug_info_open_supplement(struct sp_debug_info *info,
                                                             const struct sp_elf_file *referrer);
