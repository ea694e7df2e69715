/* Where an exporter writes. It appends to `buffer`, and calls sp_output_drain after each row, so
 * that memory does not follow the size of the export. */
#pragma once

#include "formats/base/buffer.h"

struct sp_output {
    struct sp_buffer buffer;
    int fd;
    const char *name; /* what an error calls the file */
};

/* Writes all that is waiting. Whoever made the output does this last, and frees the buffer. */
SP_MUST_CHECK struct sp_error *sp_output_flush(struct sp_output *output);

enum {
    SP_OUTPUT_BLOCK_SIZE = 64 * 1024
};

/* Writes if enough is waiting, and reports an append that failed. */
SP_MUST_CHECK static inline struct sp_error *sp_output_drain(struct sp_output *output)
{
    if (output->buffer.size < SP_OUTPUT_BLOCK_SIZE && !output->buffer.failed)
        return NULL;
    return sp_output_flush(output);
}

/* In decimal; quicker than printf. */
void sp_append_integer(struct sp_buffer *buffer, int64_t value);

/* Exactly, with six decimals. */
void sp_append_milliseconds(struct sp_buffer *buffer, int64_t ns);
