#include <zlib.h>

#include "formats/base/cursor.h"
#include "formats/spool/chunk.h"
#include "tests/fuzz/support.h"

static struct sp_chunk_header header_as_written(const uint8_t *bytes)
{
    struct sp_cursor cursor = sp_cursor_over(bytes, SP_CHUNK_HEADER_SIZE);
    struct sp_chunk_header header;
    sp_cursor_take(&cursor, SP_MARKER_SIZE);
    header.number = sp_cursor_u32(&cursor);
    header.kind = (uint8_t)sp_cursor_u16(&cursor);
    for (int section = 0; section < SP_SECTION_COUNT; section++)
        header.codecs[section] = sp_cursor_u8(&cursor);
    for (int section = 0; section < SP_SECTION_COUNT; section++) {
        header.stored_sizes[section] = sp_cursor_u32(&cursor);
        header.sizes[section] = sp_cursor_u32(&cursor);
    }
    header.complete_before_ns = sp_cursor_u64(&cursor);
    header.earlier_samples = sp_cursor_u64(&cursor);
    header.earlier_state_records = sp_cursor_u64(&cursor);
    header.payload_crc = sp_cursor_u32(&cursor);
    return header;
}

/* What a mutation has put in or taken out counts as part of the records. */
static void repair_chunk(uint8_t *chunk, size_t size, const struct sp_recording *recording)
{
    struct sp_chunk_header header = header_as_written(chunk);
    if (header.payload_crc == UINT32_MAX)
        return;
    uint32_t payload_size = (uint32_t)(size - SP_CHUNK_HEADER_SIZE);
    uint32_t *stored = header.stored_sizes;
    stored[SP_SECTION_LITERALS] = SP_MIN(stored[SP_SECTION_LITERALS], payload_size);
    stored[SP_SECTION_RECORDS] = payload_size - stored[SP_SECTION_LITERALS];
    for (int section = 0; section < SP_SECTION_COUNT; section++)
        if (!header.codecs[section])
            header.sizes[section] = stored[section];
    header.payload_crc = (uint32_t)crc32_z(0, chunk + SP_CHUNK_HEADER_SIZE, payload_size);
    sp_chunk_header_encode(&header, recording, chunk);
}

static uint8_t *find_chunk(uint8_t *from, uint8_t *end)
{
    uint8_t *marker = memmem(from, (size_t)(end - from), sp_chunk_marker, SP_MARKER_SIZE);
    return marker ? marker : end;
}

void sp_fuzz_repair_spool(struct sp_bytes bytes, struct sp_buffer *repaired)
{
    sp_buffer_append(repaired, bytes.data, bytes.size);
    sp_fuzz_must(sp_buffer_check(repaired));
    if (bytes.size < SP_SPOOL_HEADER_SIZE)
        return;
    uint8_t *start = repaired->data, *end = start + bytes.size;
    memcpy(start, sp_spool_magic, SP_MARKER_SIZE);
    uint32_t crc = (uint32_t)crc32_z(0, start, SP_SPOOL_HEADER_SIZE - sizeof crc);
    memcpy(start + SP_SPOOL_HEADER_SIZE - sizeof crc, &crc, sizeof crc);

    struct sp_recording recording;
    SP_AUTO(sp_error_destroy)
    struct sp_error *refusal =
        sp_spool_header_decode((struct sp_bytes){start, bytes.size}, &recording);
    uint8_t *chunk = find_chunk(start + SP_SPOOL_HEADER_SIZE, end);
    while (!refusal && end - chunk >= SP_CHUNK_HEADER_SIZE) {
        uint8_t *next = find_chunk(chunk + SP_CHUNK_HEADER_SIZE, end);
        repair_chunk(chunk, (size_t)(next - chunk), &recording);
        chunk = next;
    }
}
