/* A little-endian ELF file in memory, with its headers checked. It holds no descriptor and never
 * changes, so any thread may read it. */
#pragma once

#include <elf.h>

#include "formats/base/buffer.h"
#include "formats/base/vector.h"

struct sp_elf_section {
    const char *name;
    uint32_t type, link;
    uint64_t flags, address, size, entry_size;
    struct sp_bytes stored; /* empty where the file does not hold it; maybe compressed */
};

struct sp_elf_segment {
    uint32_t type, flags;
    uint64_t offset, address, memory_size, alignment;
    struct sp_bytes stored;
};

struct sp_elf_file {
    struct sp_bytes bytes;
    bool is_mapped, is_64_bit;
    bool sections_are_inferred; /* it has no section headers, so symbols' indexes mean nothing */
    uint16_t type, machine;
    uint64_t entry;
    struct sp_bytes build_id;
    SP_VECTOR(struct sp_elf_section) sections;
    SP_VECTOR(struct sp_elf_segment) segments;
};

/* `*file` is NULL if it is no such ELF file. The descriptor stays the caller's. */
SP_MUST_CHECK struct sp_error *sp_elf_file_map(int fd, struct sp_elf_file **file);
/* The same, for bytes that outlive it. */
SP_MUST_CHECK struct sp_error *sp_elf_file_over(struct sp_bytes bytes, struct sp_elf_file **file);
void sp_elf_file_destroy(struct sp_elf_file *file);
SP_DEFINE_AUTO(struct sp_elf_file, sp_elf_file_destroy)

/* Says that this part of the file will not be read again, so that it need not stay in memory. */
void sp_elf_file_release(const struct sp_elf_file *file, struct sp_bytes part);

/* The first section of that name that has contents, or NULL. ".debug_x" also finds ".zdebug_x".
 * `file` may be NULL. */
const struct sp_elf_section *sp_elf_file_section(const struct sp_elf_file *file, const char *name);
const struct sp_elf_section *sp_elf_file_section_of_type(const struct sp_elf_file *file,
                                                         uint32_t type);
const struct sp_elf_segment *sp_elf_file_segment(const struct sp_elf_file *file, uint32_t type);

/* For a file without section headers: adds those of the dynamic symbols, from PT_DYNAMIC. */
SP_MUST_CHECK struct sp_error *sp_elf_file_infer_sections(struct sp_elf_file *file);

/* What the file holds from an address to the end of its segment. */
struct sp_bytes sp_elf_file_bytes_at(const struct sp_elf_file *file, uint64_t address);

/* The pointer into a 64-bit file that starts `bytes`, which lie at `address`; or 0. In a
 * position-independent file the loader stores it, and some linkers leave zero until then. */
uint64_t sp_elf_file_pointer_in(const struct sp_elf_file *file, struct sp_bytes bytes,
                                uint64_t address);

/* From the lowest address of code to past the highest. */
void sp_elf_file_code_extent(const struct sp_elf_file *file, uint64_t *start, uint64_t *end);

/* False for a separate debug file. */
bool sp_elf_file_has_code(const struct sp_elf_file *file);
