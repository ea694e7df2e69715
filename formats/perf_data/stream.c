#include "formats/perf_data/stream.h"

#include <zstd.h>
#include <zstd_errors.h>

#include "formats/perf_data/file.h"
#include "formats/perf_data/pages.h"

enum {
    BLOCK_SIZE = 1 << 20,
    MOST_BLOCKS = 512,
    HEADER_SIZE = sizeof(struct perf_event_header),
    EXPANSION_ALLOWANCE = 64 << 20,
};

/* Unpacked records. Blocks are used again, and freed with the stream. */
struct sp_perf_block {
    struct sp_perf_block *next_free;
    size_t holders;
    uint8_t data[BLOCK_SIZE];
};

struct sp_perf_stream {
    struct sp_cursor data;
    struct sp_perf_pages pages;
    enum sp_perf_ending ending;

    /* All compressed records are one zstd stream, which a record may straddle. */
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer input;
    bool output_pending;
    uint64_t compressed_size, unpacked_size;
    SP_VECTOR(struct sp_perf_block *) blocks;
    struct sp_perf_block *block, *free_blocks;
    size_t taken, filled; /* of `block` */
};

struct sp_error *sp_perf_stream_create(struct sp_bytes data, struct sp_perf_stream **stream)
{
    SP_AUTO(sp_perf_stream_destroy) struct sp_perf_stream *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->data = sp_cursor_over(data.data, data.size);
    SP_TRY(sp_perf_pages_start(&new->pages, data));
    *stream = SP_TAKE(new);
    return NULL;
}

void sp_perf_stream_destroy(struct sp_perf_stream *stream)
{
    if (!stream)
        return;
    SP_FOR_EACH (block, &stream->blocks)
        free(*block);
    sp_vector_free(&stream->blocks);
    ZSTD_freeDCtx(stream->zstd);
    sp_perf_pages_free(&stream->pages);
    free(stream);
}

static void release_block(struct sp_perf_stream *stream, struct sp_perf_block *block)
{
    if (--block->holders)
        return;
    block->next_free = stream->free_blocks;
    stream->free_blocks = block;
}

void sp_perf_stream_release(struct sp_perf_stream *stream, const struct sp_perf_raw_record *record)
{
    if (record->block)
        release_block(stream, record->block);
    else
        sp_perf_pages_release(&stream->pages, record->bytes.data);
}

/* The record that is not yet whole moves along. */
static struct sp_error *start_block(struct sp_perf_stream *stream)
{
    struct sp_perf_block *block = stream->free_blocks;
    if (block) {
        stream->free_blocks = block->next_free;
    } else if (stream->blocks.count == MOST_BLOCKS) {
        return sp_error_bad_data("its records need more than %d MB to be put in order",
                                 MOST_BLOCKS);
    } else {
        SP_TRY(sp_vector_reserve(&stream->blocks, 1));
        SP_TRY_ALLOC(block = malloc(sizeof *block));
        stream->blocks.items[stream->blocks.count++] = block;
    }
    block->holders = 1;
    stream->filled -= stream->taken;
    if (stream->block) {
        memcpy(block->data, stream->block->data + stream->taken, stream->filled);
        release_block(stream, stream->block);
    }
    stream->taken = 0;
    stream->block = block;
    return NULL;
}

static struct sp_error *unpack_more(struct sp_perf_stream *stream)
{
    if (!stream->zstd)
        SP_TRY_ALLOC(stream->zstd = ZSTD_createDCtx());
    if (!stream->block || stream->filled == BLOCK_SIZE)
        SP_TRY(start_block(stream));
    ZSTD_outBuffer output = {stream->block->data, BLOCK_SIZE, stream->filled};
    size_t result = ZSTD_decompressStream(stream->zstd, &output, &stream->input);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return sp_error_no_memory();
    if (ZSTD_isError(result)) {
        stream->ending = SP_PERF_ENDS_DAMAGED;
        return NULL;
    }
    stream->unpacked_size += output.pos - stream->filled;
    stream->filled = output.pos;
    stream->output_pending = output.pos == BLOCK_SIZE;
    if (stream->unpacked_size >
        EXPANSION_ALLOWANCE + stream->compressed_size * SP_PERF_MAX_EXPANSION)
        return sp_error_bad_data("its compressed records expand more than %d times",
                                 SP_PERF_MAX_EXPANSION);
    return NULL;
}

static bool take_unpacked(struct sp_perf_stream *stream, struct sp_perf_raw_record *record)
{
    while (stream->filled - stream->taken >= HEADER_SIZE) {
        struct sp_bytes rest = {stream->block->data + stream->taken,
                                stream->filled - stream->taken};
        struct perf_event_header header = sp_perf_header_of(rest);
        if (header.size < HEADER_SIZE)
            stream->ending = SP_PERF_ENDS_DAMAGED;
        if (header.size < HEADER_SIZE || header.size > rest.size)
            return false;
        stream->taken += header.size;
        if (header.type < SP_PERF_RECORD_ATTR) {
            *record = (struct sp_perf_raw_record){{rest.data, header.size}, stream->block};
            stream->block->holders++;
            return true;
        }
    }
    return false;
}

/* Steps over what follows a record without being counted in its size, and finds compressed data. */
static bool take_payload(struct sp_perf_stream *stream, uint32_t type, struct sp_cursor body)
{
    if (type == SP_PERF_RECORD_TRACING_DATA)
        sp_cursor_take(&stream->data, sp_cursor_u32(&body));
    if (type == SP_PERF_RECORD_AUXTRACE)
        sp_cursor_take(&stream->data, sp_cursor_u64(&body));
    if (type != SP_PERF_RECORD_COMPRESSED && type != SP_PERF_RECORD_COMPRESSED2)
        return false;
    uint64_t size = type == SP_PERF_RECORD_COMPRESSED ? body.size : sp_cursor_u64(&body);
    struct sp_cursor packed = sp_cursor_slice(&body, size);
    if (body.failed)
        stream->ending = SP_PERF_ENDS_DAMAGED;
    stream->input = (ZSTD_inBuffer){packed.data, packed.size, 0};
    stream->compressed_size += packed.size;
    return true;
}

static bool take_from_file(struct sp_perf_stream *stream, struct sp_perf_raw_record *record)
{
    const uint8_t *start = stream->data.data + stream->data.offset;
    struct perf_event_header header = sp_perf_take_header(&stream->data);
    if (SP_UNLIKELY(header.size < HEADER_SIZE)) {
        stream->ending = stream->data.failed ? SP_PERF_ENDS_CUT : SP_PERF_ENDS_DAMAGED;
        return false;
    }
    struct sp_cursor body = sp_cursor_slice(&stream->data, header.size - HEADER_SIZE);
    if (SP_UNLIKELY(body.failed))
        return false;
    /* Each header is a cache miss, and the next few samples are likely of this size too. */
    for (size_t ahead = 0; ahead < 4 && ahead * header.size < sp_cursor_left(&stream->data);
         ahead++)
        __builtin_prefetch(start + (ahead + 1) * header.size);
    sp_perf_pages_hold(&stream->pages, start);
    if (header.type >= SP_PERF_RECORD_ATTR && take_payload(stream, header.type, body)) {
        sp_perf_pages_release(&stream->pages, start);
        return false;
    }
    *record = (struct sp_perf_raw_record){{start, header.size}, NULL};
    return true;
}

struct sp_error *sp_perf_stream_next(struct sp_perf_stream *stream,
                                     struct sp_perf_raw_record *record)
{
    *record = (struct sp_perf_raw_record){0};
    while (!take_unpacked(stream, record) && stream->ending == SP_PERF_ENDS_WHOLE) {
        if (stream->input.pos < stream->input.size || stream->output_pending) {
            SP_TRY(unpack_more(stream));
        } else if (!sp_cursor_left(&stream->data)) {
            if (stream->data.failed || stream->taken < stream->filled)
                stream->ending = SP_PERF_ENDS_CUT;
            break;
        } else if (take_from_file(stream, record)) {
            break;
        }
    }
    return NULL;
}

uint64_t sp_perf_stream_bytes_read(const struct sp_perf_stream *stream)
{
    return stream->data.offset;
}

enum sp_perf_ending sp_perf_stream_ending(const struct sp_perf_stream *stream)
{
    return stream->ending;
}

struct sp_error *
sp_perf_stream_each(struct sp_bytes data,
                    struct sp_error *(*visit)(void *context, struct sp_bytes record), void *context)
{
    SP_AUTO(sp_perf_stream_destroy) struct sp_perf_stream *stream = NULL;
    SP_TRY(sp_perf_stream_create(data, &stream));
    for (;;) {
        struct sp_perf_raw_record record;
        SP_TRY(sp_perf_stream_next(stream, &record));
        if (!record.bytes.data)
            return NULL;
        SP_TRY(visit(context, record.bytes));
        sp_perf_stream_release(stream, &record);
    }
}
