/* The contents of ELF sections, however they are stored. */
#pragma once

#include "analyze/elf/file.h"

/* Holds what was decompressed. A zeroed one is empty. */
struct sp_section_copies {
    SP_VECTOR(void *) blocks;
    bool damaged; /* a section could not be decompressed, and was given as empty */
};

void sp_section_copies_free(struct sp_section_copies *copies);
#define SP_AUTO_SECTION_COPIES __attribute__((cleanup(sp_section_copies_free)))

/* Undoes zlib and zstd. A NULL section is empty. */
SP_MUST_CHECK struct sp_error *sp_section_contents(const struct sp_elf_file *file,
                                                   const struct sp_elf_section *section,
                                                   struct sp_section_copies *copies,
                                                   struct sp_bytes *contents);

/* The ELF file inside .gnu_debugdata, which lives no longer than `copies`; else NULL. */
SP_MUST_CHECK struct sp_error *sp_open_minidebuginfo(const struct sp_elf_file *file,
                                                     struct sp_section_copies *copies,
                                                     struct sp_elf_file **inner);
