#include "formats/export/output.h"

#include <jansson.h>

#include "formats/base/clock.h"
#include "formats/base/file.h"

struct sp_error *sp_output_flush(struct sp_output *output)
{
    SP_TRY(sp_buffer_check(&output->buffer));
    SP_TRY(sp_write_all(output->fd, output->buffer.data, output->buffer.size, output->name));
    output->buffer.size = 0;
    return NULL;
}

void sp_append_integer(struct sp_buffer *buffer, int64_t value)
{
    char digits[20], *end = digits + sizeof digits, *first = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        *--first = (char)('0' + rest % 10);
    } while (rest /= 10);
    if (value < 0)
        *--first = '-';
    sp_buffer_append(buffer, first, (size_t)(end - first));
}

void sp_append_milliseconds(struct sp_buffer *buffer, int64_t ns)
{
    uint64_t size = ns < 0 ? -(uint64_t)ns : (uint64_t)ns;
    sp_buffer_printf(buffer, "%s%llu.%06u", ns < 0 ? "-" : "",
                     (unsigned long long)(size / SP_NS_PER_MS), (unsigned)(size % SP_NS_PER_MS));
}

static int append_piece(const char *piece, size_t size, void *buffer)
{
    sp_buffer_append(buffer, piece, size);
    return 0;
}

static void append_and_release(struct sp_buffer *buffer, json_t *value, size_t flags)
{
    if (!value || json_dump_callback(value, append_piece, buffer, JSON_COMPACT | flags) != 0)
        buffer->failed = true;
    json_decref(value);
}

void sp_append_json_string(struct sp_buffer *buffer, const char *text)
{
    append_and_release(buffer, text ? json_string(text) : json_null(), JSON_ENCODE_ANY);
}

void sp_append_json(struct sp_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_and_release(buffer, json_vpack_ex(NULL, 0, format, arguments), JSON_EMBED);
    va_end(arguments);
}
