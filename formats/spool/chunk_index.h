/* Finds the chunks of a spool, stepping over damage, and loads them. */
#pragma once

#include "formats/base/vector.h"
#include "formats/spool/chunk.h"

/* Where a chunk whose header is whole lies. */
struct sp_chunk_place {
    struct sp_chunk_header header;
    uint64_t payload_offset;
};

/* Places that someone else owns. */
struct sp_chunk_places {
    const struct sp_chunk_place *items;
    size_t count;
};

struct sp_chunk_index {
    int fd;
    const char *name;
    struct sp_recording recording;
    SP_VECTOR(struct sp_chunk_place) places; /* with rising numbers */
    uint64_t trailing_size;                  /* bytes after the last of them */
};

/* The caller has set `fd` and `name`, and frees `places`. If it has put any there, only what
 * follows the last of them is indexed. */
SP_MUST_CHECK struct sp_error *sp_chunk_index_build(struct sp_chunk_index *index);
/* Adds the chunks that the file has gained. */
SP_MUST_CHECK struct sp_error *sp_chunk_index_extend(struct sp_chunk_index *index);

/* `*chunk` is NULL if the payload is damaged. Safe on any thread. */
SP_MUST_CHECK struct sp_error *sp_chunk_index_load(const struct sp_chunk_index *index,
                                                   const struct sp_chunk_place *place,
                                                   struct sp_chunk **chunk);
/* The same, in the memory of an earlier chunk, if `*chunk` is one. */
SP_MUST_CHECK struct sp_error *sp_chunk_index_reload(const struct sp_chunk_index *index,
                                                     const struct sp_chunk_place *place,
                                                     struct sp_buffer *scratch,
                                                     struct sp_chunk **chunk);
