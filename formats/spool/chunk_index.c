#include "formats/spool/chunk_index.h"

#include <errno.h>

#include "formats/base/file.h"

enum {
    SCAN_SIZE = 1 << 16
};

/* Whether the bytes at `offset` start a chunk that is whole in the file and comes next. */
static bool starts_chunk(const struct sp_chunk_index *index, const uint8_t *bytes, uint64_t offset,
                         uint64_t file_size, struct sp_chunk_place *place)
{
    size_t count = index->places.count;
    place->payload_offset = offset + SP_CHUNK_HEADER_SIZE;
    if (!sp_chunk_header_decode(bytes, &index->recording, &place->header) ||
        (count && place->header.number <= index->places.items[count - 1].header.number))
        return false;
    /* One past the limits is taken even if cut, so that it is refused by name. */
    uint64_t size = sp_chunk_payload_size(&place->header);
    return place->payload_offset + size <= file_size || size > 2 * SP_MAX_SECTION_SIZE;
}

/* The first chunk that starts in [offset, end). `place->payload_offset` is 0 if there is none. */
static struct sp_error *scan(const struct sp_chunk_index *index, uint64_t offset, uint64_t end,
                             uint64_t file_size, struct sp_chunk_place *place)
{
    uint8_t block[SCAN_SIZE + SP_CHUNK_HEADER_SIZE - 1];
    for (; offset < end; offset += SCAN_SIZE) {
        size_t got, wanted = SP_MIN(end - offset, SCAN_SIZE) + SP_CHUNK_HEADER_SIZE - 1;
        SP_TRY(sp_read_at(index->fd, block, wanted, offset, &got, index->name));
        for (size_t at = 0; at + SP_CHUNK_HEADER_SIZE <= got; at++)
            if (memcmp(block + at, sp_chunk_marker, SP_MARKER_SIZE) == 0 &&
                starts_chunk(index, block + at, offset + at, file_size, place))
                return NULL;
    }
    place->payload_offset = 0;
    return NULL;
}

struct sp_error *sp_chunk_index_build(struct sp_chunk_index *index)
{
    uint8_t header[SP_SPOOL_HEADER_SIZE];
    size_t got;
    SP_TRY(sp_read_at(index->fd, header, sizeof header, 0, &got, index->name));
    SP_TRY(
        sp_error_context(sp_spool_header_decode((struct sp_bytes){header, got}, &index->recording),
                         "%s", index->name));
    return sp_chunk_index_extend(index);
}

struct sp_error *sp_chunk_index_extend(struct sp_chunk_index *index)
{
    struct stat status;
    if (fstat(index->fd, &status) != 0)
        return sp_error_os(errno, "cannot read %s", index->name);
    uint64_t size = (uint64_t)status.st_size;
    uint64_t expected = SP_SPOOL_HEADER_SIZE;
    uint64_t last_payload = expected;
    if (index->places.count) {
        const struct sp_chunk_place *last = &index->places.items[index->places.count - 1];
        last_payload = last->payload_offset;
        expected = last_payload + sp_chunk_payload_size(&last->header);
    }
    while (expected < size) {
        struct sp_chunk_place place;
        SP_TRY(scan(index, expected, expected + 1, size, &place));
        /* If bytes went missing, the next chunk starts inside what seemed the last one. */
        if (!place.payload_offset)
            SP_TRY(scan(index, last_payload, size, size, &place));
        if (!place.payload_offset)
            break;
        SP_TRY(sp_error_context(sp_chunk_header_check(&place.header), "%s", index->name));
        SP_TRY(sp_vector_push(&index->places, place));
        last_payload = place.payload_offset;
        expected = last_payload + sp_chunk_payload_size(&place.header);
    }
    index->trailing_size = expected < size ? size - expected : 0;
    return NULL;
}

struct sp_error *sp_chunk_index_reload(const struct sp_chunk_index *index,
                                       const struct sp_chunk_place *place,
                                       struct sp_buffer *scratch, struct sp_chunk **chunk)
{
    SP_AUTO(sp_chunk_destroy) struct sp_chunk *new = SP_TAKE(*chunk);
    if (!new)
        SP_TRY_ALLOC(new = calloc(1, sizeof *new));
    size_t size = sp_chunk_payload_size(&place->header), got;
    uint8_t *payload = sp_buffer_room(scratch, size + 1);
    SP_TRY_ALLOC(payload);
    SP_TRY(sp_read_at(index->fd, payload, size, place->payload_offset, &got, index->name));
    if (got < size)
        return NULL;
    new->header = place->header;
    struct sp_error *error = sp_chunk_expand(new, payload);
    if (!error)
        *chunk = SP_TAKE(new);
    else if (error->kind == SP_ERROR_BAD_DATA)
        sp_error_destroy(SP_TAKE(error));
    return error;
}

struct sp_error *sp_chunk_index_load(const struct sp_chunk_index *index,
                                     const struct sp_chunk_place *place, struct sp_chunk **chunk)
{
    SP_AUTO_BUFFER struct sp_buffer scratch = {0};
    *chunk = NULL;
    return sp_chunk_index_reload(index, place, &scratch, chunk);
}
