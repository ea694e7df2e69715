#include "formats/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "formats/base/vector.h"

enum {
    MAX_VARINT_SIZE = 10
};

void sp_buffer_free(struct sp_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct sp_buffer){0};
}

bool sp_buffer_grow(struct sp_buffer *buffer, size_t extra)
{
    if (!buffer->failed) {
        SP_AUTO(sp_error_destroy)
        struct sp_error *error =
            sp_vector_grow(&buffer->data, &buffer->capacity, buffer->size, extra | 63, 1);
        buffer->failed = error != NULL;
    }
    return !buffer->failed;
}

void sp_buffer_varint(struct sp_buffer *buffer, uint64_t value)
{
    uint8_t *out = sp_buffer_room(buffer, MAX_VARINT_SIZE);
    if (!out)
        return;
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    buffer->size = (size_t)(out - buffer->data);
}

void sp_buffer_printf(struct sp_buffer *buffer, const char *format, ...)
{
    for (size_t room = 128;;) {
        char *out = (char *)sp_buffer_room(buffer, room);
        if (!out)
            return;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(out, room, format, arguments);
        va_end(arguments);
        if (length < 0) {
            buffer->failed = true;
            return;
        }
        if ((size_t)length < room) {
            buffer->size += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

char *sp_buffer_string(struct sp_buffer *buffer)
{
    uint8_t *end = sp_buffer_room(buffer, 1);
    if (!end || buffer->failed)
        return NULL;
    *end = 0;
    return (char *)buffer->data;
}
