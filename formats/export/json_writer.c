#include "formats/export/json_writer.h"

#include "formats/base/text.h"
#include "formats/export/escape.h"

/* A piece from jansson holds whole characters, and no control character below a space. */
static int append_piece(const char *piece, size_t size, void *buffer)
{
    size_t written = 0;
    for (size_t at = 0; at < size; at++) {
        if ((uint8_t)piece[at] <= '~')
            continue;
        uint32_t code = 0;
        size_t length = sp_utf8_decode(piece + at, size - at, &code);
        if (length && sp_acts_on_terminal(code)) {
            sp_buffer_append(buffer, piece + written, at - written);
            sp_buffer_printf(buffer, "\\u%04X", code);
            written = at + length;
        }
    }
    sp_buffer_append(buffer, piece + written, size - written);
    return 0;
}

static void encode(struct sp_buffer *buffer, const json_t *value, size_t flags)
{
    if (!value || json_dump_callback(value, append_piece, buffer, JSON_COMPACT | flags) != 0)
        buffer->failed = true;
}

void sp_append_json_tree(struct sp_buffer *buffer, const json_t *value)
{
    encode(buffer, value, JSON_ENCODE_ANY);
}

static bool needs_no_encoding(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = (uint8_t)text[i];
        if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\')
            return false;
    }
    return true;
}

void sp_append_json_text(struct sp_buffer *buffer, const char *text, size_t size)
{
    /* Most text is like this, and a query can have millions of rows of it. */
    if (needs_no_encoding(text, size)) {
        sp_buffer_byte(buffer, '"');
        sp_buffer_append(buffer, text, size);
        sp_buffer_byte(buffer, '"');
        return;
    }
    SP_AUTO_BUFFER struct sp_buffer valid = {0};
    sp_append_valid_text(&valid, text, size);
    json_auto_t *string = NULL;
    if (!valid.failed)
        string = json_stringn((const char *)valid.data, valid.size);
    sp_append_json_tree(buffer, string);
}

void sp_append_json_string(struct sp_buffer *buffer, const char *text)
{
    if (text)
        sp_append_json_text(buffer, text, strlen(text));
    else
        sp_buffer_text(buffer, "null");
}

void sp_append_json(struct sp_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_auto_t *value = json_vpack_ex(NULL, 0, format, arguments);
    va_end(arguments);
    encode(buffer, value, JSON_EMBED);
}

void sp_json_push(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) != 0) {
        json_decref(*array);
        *array = NULL;
    }
}
