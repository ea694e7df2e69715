#include "formats/spool/chunk.h"
#include "formats/base/pages.h"

#define ZLIB_CONST
#include <inttypes.h>
#include <zlib.h>

#include "formats/base/cursor.h"
#include "formats/spool/repeats.h"

enum codec {
    CODEC_STORED,
    CODEC_DEFLATE,
    CODEC_REPEATS
};

enum {
    CRC_OFFSET = 60, /* in both headers */
    RAW_DEFLATE_WINDOW = -15,
    DEFLATE_MEMORY_LEVEL = 8,
};

const uint8_t sp_spool_magic[SP_MARKER_SIZE] = {0x89, 'S', 'P', 'O', 'O', 'L', '\r', '\n'};
const uint8_t sp_chunk_marker[SP_MARKER_SIZE] = {0xf5, 'C', 'H', 'U', 'N', 'K', 0x9c, 0x1e};

void sp_chunk_destroy(struct sp_chunk *chunk)
{
    if (!chunk)
        return;
    for (int section = 0; section < SP_SECTION_COUNT; section++)
        sp_buffer_free(&chunk->sections[section]);
    free(chunk);
}

static uint8_t *put(uint8_t *out, uint64_t value, size_t size)
{
    return mempcpy(out, &value, size);
}

void sp_spool_header_encode(const struct sp_recording *recording,
                            uint8_t bytes[SP_SPOOL_HEADER_SIZE])
{
    uint8_t *out = mempcpy(bytes, sp_spool_magic, SP_MARKER_SIZE);
    out = put(out, SP_SPOOL_VERSION, 4);
    out = put(out, recording->arch, 4);
    out = mempcpy(out, recording->id, SP_RECORDING_ID_SIZE);
    out = put(out, recording->origin_ns, 8);
    out = put(out, recording->origin_unix_ns, 8);
    out = put(out, recording->start_ns, 8);
    out = put(out, recording->segment, 4);
    put(out, crc32_z(0, bytes, CRC_OFFSET), 4);
}

struct sp_error *sp_spool_header_decode(struct sp_bytes bytes, struct sp_recording *recording)
{
    if (!bytes.size)
        return sp_error_bad_data("the file is empty");
    if (memcmp(bytes.data, sp_spool_magic, SP_MIN(bytes.size, SP_MARKER_SIZE)) != 0)
        return sp_error_bad_data("the file is not a spool");
    if (bytes.size < SP_SPOOL_HEADER_SIZE)
        return sp_error_bad_data("the spool is cut inside its header, and holds no samples");

    struct sp_cursor cursor = sp_cursor_over(bytes.data, bytes.size);
    sp_cursor_take(&cursor, SP_MARKER_SIZE);
    uint32_t version = sp_cursor_u32(&cursor);
    recording->arch = sp_cursor_u32(&cursor);
    for (size_t i = 0; i < SP_RECORDING_ID_SIZE; i++)
        recording->id[i] = sp_cursor_u8(&cursor);
    recording->origin_ns = sp_cursor_u64(&cursor);
    recording->origin_unix_ns = sp_cursor_u64(&cursor);
    recording->start_ns = sp_cursor_u64(&cursor);
    recording->segment = sp_cursor_u32(&cursor);
    bool whole = sp_cursor_u32(&cursor) == crc32_z(0, bytes.data, CRC_OFFSET);
    if (version > SP_SPOOL_VERSION)
        return sp_error_bad_data("the spool has format version %" PRIu32 ", newer than the %d that "
                                 "this program reads%s; use a newer sp-analyze",
                                 version, SP_SPOOL_VERSION, whole ? "" : ", or a damaged header");
    return whole && version ? NULL : sp_error_bad_data("the spool's header is damaged");
}

/* The recording's ID and segment go in too, so that a chunk of another spool never passes: one may
 * lie in a stack copy, an embedded file or a stale disk block. */
static uint32_t chunk_header_crc(const uint8_t *bytes, const struct sp_recording *recording)
{
    uLong crc = crc32_z(0, recording->id, SP_RECORDING_ID_SIZE);
    crc = crc32_z(crc, (const uint8_t *)&recording->segment, 4);
    return (uint32_t)crc32_z(crc, bytes, CRC_OFFSET);
}

void sp_chunk_header_encode(const struct sp_chunk_header *header,
                            const struct sp_recording *recording,
                            uint8_t bytes[SP_CHUNK_HEADER_SIZE])
{
    uint8_t *out = mempcpy(bytes, sp_chunk_marker, SP_MARKER_SIZE);
    out = put(out, header->number, 4);
    out = put(out, header->kind, 2);
    out = mempcpy(out, header->codecs, SP_SECTION_COUNT);
    for (int section = 0; section < SP_SECTION_COUNT; section++) {
        out = put(out, header->stored_sizes[section], 4);
        out = put(out, header->sizes[section], 4);
    }
    out = put(out, header->complete_before_ns, 8);
    out = put(out, header->earlier_samples, 8);
    out = put(out, header->earlier_state_records, 8);
    out = put(out, header->payload_crc, 4);
    put(out, chunk_header_crc(bytes, recording), 4);
}

bool sp_chunk_header_decode(const uint8_t bytes[SP_CHUNK_HEADER_SIZE],
                            const struct sp_recording *recording, struct sp_chunk_header *header)
{
    struct sp_cursor cursor = sp_cursor_over(bytes, SP_CHUNK_HEADER_SIZE);
    sp_cursor_take(&cursor, SP_MARKER_SIZE);
    header->number = sp_cursor_u32(&cursor);
    header->kind = sp_cursor_u8(&cursor);
    sp_cursor_take(&cursor, 1);
    for (int section = 0; section < SP_SECTION_COUNT; section++)
        header->codecs[section] = sp_cursor_u8(&cursor);
    for (int section = 0; section < SP_SECTION_COUNT; section++) {
        header->stored_sizes[section] = sp_cursor_u32(&cursor);
        header->sizes[section] = sp_cursor_u32(&cursor);
    }
    header->complete_before_ns = sp_cursor_u64(&cursor);
    header->earlier_samples = sp_cursor_u64(&cursor);
    header->earlier_state_records = sp_cursor_u64(&cursor);
    header->payload_crc = sp_cursor_u32(&cursor);
    return memcmp(bytes, sp_chunk_marker, SP_MARKER_SIZE) == 0 &&
           sp_cursor_u32(&cursor) == chunk_header_crc(bytes, recording);
}

struct sp_error *sp_chunk_header_check(const struct sp_chunk_header *header)
{
    for (int section = 0; section < SP_SECTION_COUNT; section++) {
        uint32_t size = SP_MAX(header->sizes[section], header->stored_sizes[section]);
        if (size > SP_MAX_SECTION_SIZE)
            return sp_error_new("chunk %" PRIu32 " has a section of %" PRIu32
                                " bytes, past the limit of %d",
                                header->number, size, SP_MAX_SECTION_SIZE);
        if (header->codecs[section] > CODEC_REPEATS)
            return sp_error_new("chunk %" PRIu32 " uses codec %d, which this program does not "
                                "know; use a newer sp-analyze",
                                header->number, header->codecs[section]);
    }
    return NULL;
}

/* `*size` is the room in `out`, then what was written, or 0 if that was too little. */
static struct sp_error *deflate_into(struct sp_bytes input, uint8_t *out, size_t *size)
{
    z_stream stream = {.next_in = input.data,
                       .avail_in = (uInt)input.size,
                       .next_out = out,
                       .avail_out = (uInt)*size};
    SP_TRY_ALLOC(deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, RAW_DEFLATE_WINDOW,
                              DEFLATE_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK);
    *size = deflate(&stream, Z_FINISH) == Z_STREAM_END ? stream.total_out : 0;
    deflateEnd(&stream);
    return NULL;
}

static struct sp_error *append_section(const struct sp_chunk *chunk, enum sp_section section,
                                       bool compress, struct sp_chunk_header *header,
                                       struct sp_buffer *out)
{
    struct sp_bytes input = {chunk->sections[section].data, chunk->sections[section].size};
    enum codec codec = header->kind == SP_CHUNK_TIMELINE ? CODEC_REPEATS : CODEC_DEFLATE;
    uint8_t *room = sp_buffer_room(out, input.size);
    SP_TRY_ALLOC(room);
    size_t packed_size = compress ? input.size : 0;
    if (packed_size && codec == CODEC_REPEATS)
        packed_size = sp_repeats_compress(input, room);
    else if (packed_size)
        SP_TRY(deflate_into(input, room, &packed_size));
    if (packed_size)
        out->size += packed_size;
    else
        sp_buffer_append(out, input.data, input.size);
    header->codecs[section] = packed_size ? codec : CODEC_STORED;
    header->sizes[section] = (uint32_t)input.size;
    header->stored_sizes[section] = (uint32_t)(packed_size ? packed_size : input.size);
    return NULL;
}

struct sp_error *sp_chunk_seal(const struct sp_chunk *chunk, const struct sp_recording *recording,
                               bool compress, struct sp_buffer *out)
{
    struct sp_chunk_header header = chunk->header;
    size_t start = out->size;
    SP_TRY_ALLOC(sp_buffer_room(out, SP_CHUNK_HEADER_SIZE + chunk->sections[0].size +
                                         chunk->sections[1].size));
    out->size += SP_CHUNK_HEADER_SIZE;
    for (int section = 0; section < SP_SECTION_COUNT; section++)
        SP_TRY(append_section(chunk, section, compress, &header, out));
    header.payload_crc = (uint32_t)crc32_z(0, out->data + start + SP_CHUNK_HEADER_SIZE,
                                           sp_chunk_payload_size(&header));
    sp_chunk_header_encode(&header, recording, out->data + start);
    return NULL;
}

static struct sp_error *inflate_into(struct sp_bytes input, uint8_t *out, size_t size, bool *whole)
{
    z_stream stream = {.next_in = input.data,
                       .avail_in = (uInt)input.size,
                       .next_out = out,
                       .avail_out = (uInt)size};
    SP_TRY_ALLOC(inflateInit2(&stream, RAW_DEFLATE_WINDOW) == Z_OK);
    int result = inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    SP_TRY_ALLOC(result != Z_MEM_ERROR);
    *whole = result == Z_STREAM_END && !stream.avail_out;
    return NULL;
}

static struct sp_error *expand_section(enum codec codec, struct sp_bytes stored, uint8_t *out,
                                       size_t size)
{
    bool whole = stored.size == size;
    if (codec == CODEC_DEFLATE)
        SP_TRY(inflate_into(stored, out, size, &whole));
    else if (codec == CODEC_REPEATS)
        whole = sp_repeats_expand(stored, out, size);
    else if (whole)
        memcpy(out, stored.data, size);
    return whole ? NULL : sp_error_bad_data("a section does not expand to its stated size");
}

struct sp_error *sp_chunk_expand(struct sp_chunk *chunk, const uint8_t *payload)
{
    const struct sp_chunk_header *header = &chunk->header;
    if (crc32_z(0, payload, sp_chunk_payload_size(header)) != header->payload_crc)
        return sp_error_bad_data("chunk %" PRIu32 " fails its checksum", header->number);
    for (int section = 0; section < SP_SECTION_COUNT; section++) {
        struct sp_buffer *out = &chunk->sections[section];
        struct sp_bytes stored = {payload, header->stored_sizes[section]};
        out->size = 0;
        size_t had = out->capacity;
        SP_TRY_ALLOC(sp_buffer_room(out, header->sizes[section]));
        if (out->capacity > had)
            sp_populate(out->data, header->sizes[section]);
        SP_TRY(expand_section(header->codecs[section], stored, out->data, header->sizes[section]));
        out->size = header->sizes[section];
        payload += stored.size;
    }
    return NULL;
}
