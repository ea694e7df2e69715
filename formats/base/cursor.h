/* The one way to read bytes from outside. A read past the end gives zero and marks the cursor
 * failed, so a parser reads a whole structure and checks once. Integers are little-endian. */
#pragma once

#include "formats/base/buffer.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only little-endian hosts are supported");

struct sp_cursor {
    const uint8_t *data;
    size_t size, offset; /* after a failure, `offset` stays at the read that failed */
    bool failed;
};

static inline struct sp_cursor sp_cursor_over(const void *data, size_t size)
{
    return (struct sp_cursor){.data = data ? data : (const void *)"", .size = size};
}

static inline size_t sp_cursor_left(const struct sp_cursor *cursor)
{
    return cursor->size - cursor->offset;
}

static inline void sp_cursor_fail(struct sp_cursor *cursor)
{
    cursor->failed = true;
    cursor->size = cursor->offset;
}

/* The next `size` bytes, or NULL. */
static inline const uint8_t *sp_cursor_take(struct sp_cursor *cursor, uint64_t size)
{
    if (SP_UNLIKELY(size > sp_cursor_left(cursor))) {
        sp_cursor_fail(cursor);
        return NULL;
    }
    cursor->offset += size;
    return cursor->data + cursor->offset - size;
}

static inline struct sp_cursor sp_cursor_at(struct sp_bytes bytes, uint64_t offset)
{
    struct sp_cursor cursor = sp_cursor_over(bytes.data, bytes.size);
    sp_cursor_take(&cursor, offset);
    return cursor;
}

/* A cursor over the next `size` bytes; a failed one if they are not there. */
static inline struct sp_cursor sp_cursor_slice(struct sp_cursor *cursor, uint64_t size)
{
    const uint8_t *data = sp_cursor_take(cursor, size);
    struct sp_cursor slice = sp_cursor_over(data, data ? size : 0);
    slice.failed = !data;
    return slice;
}

/* An integer of `size` bytes, at most 8. */
static inline uint64_t sp_cursor_integer(struct sp_cursor *cursor, size_t size)
{
    uint64_t value = 0;
    const uint8_t *data = sp_cursor_take(cursor, size);
    if (data)
        memcpy(&value, data, size);
    return value;
}

#define sp_cursor_u8(cursor) ((uint8_t)sp_cursor_integer(cursor, 1))
#define sp_cursor_u16(cursor) ((uint16_t)sp_cursor_integer(cursor, 2))
#define sp_cursor_u32(cursor) ((uint32_t)sp_cursor_integer(cursor, 4))
#define sp_cursor_u64(cursor) sp_cursor_integer(cursor, 8)

/* Unsigned LEB128. */
static inline uint64_t sp_cursor_varint(struct sp_cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = sp_cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    sp_cursor_fail(cursor);
    return 0;
}

/* A NUL-terminated string, in place; "" after a failure. */
static inline const char *sp_cursor_string(struct sp_cursor *cursor)
{
    const char *text = (const char *)cursor->data + cursor->offset;
    return sp_cursor_take(cursor, strnlen(text, sp_cursor_left(cursor)) + 1) ? text : "";
}

/* An error that names `what` and the offset, if any read failed. */
SP_MUST_CHECK static inline struct sp_error *sp_cursor_check(const struct sp_cursor *cursor,
                                                             const char *what)
{
    return cursor->failed
               ? sp_error_bad_data("%s is cut short or malformed at byte %zu", what, cursor->offset)
               : NULL;
}
