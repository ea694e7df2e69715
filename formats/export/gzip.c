#include "formats/export/gzip.h"

enum {
    LEVEL = 4,
    GZIP_WRAPPER = 16,
    MEMORY_LEVEL = 8,
};

struct sp_error *sp_gzip_open(struct sp_gzip *gzip, struct sp_output *output)
{
    SP_TRY_ALLOC(deflateInit2(&gzip->stream, LEVEL, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
                              MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK);
    gzip->output = output;
    return NULL;
}

static struct sp_error *compress_waiting(struct sp_gzip *gzip, int flush)
{
    SP_TRY(sp_buffer_check(&gzip->buffer));
    SP_TRY_ALLOC(gzip->buffer.size <= UINT_MAX);
    gzip->stream.next_in = gzip->buffer.data;
    gzip->stream.avail_in = (uInt)gzip->buffer.size;
    do {
        struct sp_buffer *out = &gzip->output->buffer;
        gzip->stream.next_out = sp_buffer_room(out, SP_OUTPUT_BLOCK_SIZE);
        SP_TRY_ALLOC(gzip->stream.next_out);
        gzip->stream.avail_out = SP_OUTPUT_BLOCK_SIZE;
        if (deflate(&gzip->stream, flush) == Z_STREAM_ERROR)
            return sp_error_new("cannot compress %s", gzip->output->name);
        out->size += SP_OUTPUT_BLOCK_SIZE - gzip->stream.avail_out;
        SP_TRY(sp_output_drain(gzip->output));
    } while (!gzip->stream.avail_out);
    gzip->buffer.size = 0;
    return NULL;
}

struct sp_error *sp_gzip_drain(struct sp_gzip *gzip)
{
    bool due = gzip->buffer.size >= SP_OUTPUT_BLOCK_SIZE || gzip->buffer.failed;
    if (due)
        return compress_waiting(gzip, Z_NO_FLUSH);
    return NULL;
}

struct sp_error *sp_gzip_finish(struct sp_gzip *gzip)
{
    return compress_waiting(gzip, Z_FINISH);
}

void sp_gzip_free(struct sp_gzip *gzip)
{
    if (gzip->output)
        deflateEnd(&gzip->stream);
    sp_buffer_free(&gzip->buffer);
}
