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
    bool due = output->buffer.size >= SP_OUTPUT_BLOCK_SIZE || output->buffer.failed;
    return due ? sp_output_flush(output) : NULL;
}

/* In decimal; quicker than printf. */
void sp_append_integer(struct sp_buffer *buffer, int64_t value);

/* Exactly, with six decimals. */
void sp_append_milliseconds(struct sp_buffer *buffer, int64_t ns);

/* A JSON string with its quotes, or null for NULL. `text` is valid UTF-8. `<` is not escaped. */
void sp_append_json_string(struct sp_buffer *buffer, const char *text);

/* The object or array that json_pack makes of these, without its outer braces or brackets.
 * Do not use the `*` formats: without memory, jansson drops such a member and reports nothing. */
void sp_append_json(struct sp_buffer *buffer, const char *format, ...);
