/* Bytes being put together. Appending cannot fail: a buffer that could not grow ignores the rest,
 * and sp_buffer_check says so. A zeroed buffer is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "formats/base/error.h"

/* Bytes that someone else owns. */
struct sp_bytes {
    const uint8_t *data;
    size_t size;
};

static inline bool sp_bytes_equal(struct sp_bytes a, struct sp_bytes b)
{
    return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

struct sp_buffer {
    uint8_t *data;
    size_t size, capacity;
    bool failed;
};

void sp_buffer_free(struct sp_buffer *buffer);
#define SP_AUTO_BUFFER __attribute__((cleanup(sp_buffer_free)))

bool sp_buffer_grow(struct sp_buffer *buffer, size_t extra);

/* Room for `extra` more bytes, or NULL. The caller adds what it wrote to `size`. */
static inline uint8_t *sp_buffer_room(struct sp_buffer *buffer, size_t extra)
{
    if (SP_UNLIKELY(buffer->capacity - buffer->size <= extra) && !sp_buffer_grow(buffer, extra))
        return NULL;
    return buffer->data + buffer->size;
}

static inline void sp_buffer_append(struct sp_buffer *buffer, const void *data, size_t size)
{
    uint8_t *room = sp_buffer_room(buffer, size);
    if (room && size) {
        memcpy(room, data, size);
        buffer->size += size;
    }
}

static inline void sp_buffer_byte(struct sp_buffer *buffer, uint8_t byte)
{
    sp_buffer_append(buffer, &byte, 1);
}

/* Without the NUL. */
static inline void sp_buffer_text(struct sp_buffer *buffer, const char *text)
{
    sp_buffer_append(buffer, text, strlen(text));
}

/* Unsigned LEB128. */
void sp_buffer_varint(struct sp_buffer *buffer, uint64_t value);
SP_PRINTF(2) void sp_buffer_printf(struct sp_buffer *buffer, const char *format, ...);

/* The contents as a C string, valid until the next append; NULL if an append failed. */
char *sp_buffer_string(struct sp_buffer *buffer);

SP_MUST_CHECK static inline struct sp_error *sp_buffer_check(const struct sp_buffer *buffer)
{
    return buffer->failed ? sp_error_no_memory() : NULL;
}
