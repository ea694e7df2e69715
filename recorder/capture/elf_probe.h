/* The little that the recorder reads of an ELF file. A malformed file just lacks the thing. */
#pragma once

#include "formats/spool/record.h"

/* A descriptor, or with `memory.data` an image in memory. */
struct sp_elf_source {
    int fd;
    struct sp_bytes memory;
};

struct sp_build_id {
    uint8_t bytes[SP_MAX_BUILD_ID_SIZE];
    size_t size;
};

static inline struct sp_bytes sp_build_id_bytes(const struct sp_build_id *id)
{
    return (struct sp_bytes){id->bytes, id->size};
}

static inline bool sp_build_id_is(const struct sp_build_id *id, struct sp_bytes other)
{
    return id->size == other.size && (!id->size || memcmp(id->bytes, other.data, id->size) == 0);
}

/* False if it is not an ELF file. The ID's size is 0 if it has none. */
bool sp_elf_probe(struct sp_elf_source source, struct sp_build_id *id);

/* Appends the contents of an uncompressed section of at most `limit` bytes, else nothing. */
void sp_elf_read_section(int fd, const char *name, size_t limit, struct sp_buffer *contents);
