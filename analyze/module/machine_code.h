/* The little that naming needs to read from instructions, for x86-64 and aarch64. */
#pragma once

#include "analyze/elf/file.h"

/* Where a stub of the PLT goes: through a slot of the GOT, or to the lazy binding of a relocation.
 */
struct sp_stub_target {
    enum {
        SP_STUB_UNKNOWN,
        SP_STUB_SLOT,
        SP_STUB_RELOCATION,
    } kind;
    uint64_t value; /* the slot's address, or the index in .rela.plt */
};

/* Of the stub that holds the address, which must be in the section. */
struct sp_stub_target sp_decode_stub(const struct sp_elf_file *file,
                                     const struct sp_elf_section *plt, uint64_t address);

typedef SP_VECTOR(uint64_t) sp_addresses;

/* Appends the addresses that the code seems to load into registers. Some may be no such thing. */
SP_MUST_CHECK struct sp_error *sp_find_loaded_addresses(const struct sp_elf_file *file,
                                                        uint64_t start, uint64_t end,
                                                        sp_addresses *addresses);
