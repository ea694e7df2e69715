#include "formats/base/text.h"

size_t sp_utf8_decode(const char *text, size_t size, uint32_t *code_point)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    if (!size || (bytes[0] & 0xc0) == 0x80 || bytes[0] >= 0xf8)
        return 0;
    size_t length = bytes[0] < 0x80 ? 1 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    if (length > size)
        return 0;
    uint32_t value = length == 1 ? bytes[0] : bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < least[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
        return 0;
    if (code_point)
        *code_point = value;
    return length;
}

bool sp_is_utf8(const char *text)
{
    for (size_t length; *text; text += length)
        if (!(length = (uint8_t)*text < 0x80 ? 1 : sp_utf8_decode(text, strnlen(text, 4), NULL)))
            return false;
    return true;
}

static void append_escaped(struct sp_buffer *buffer, const char *text, bool escape_controls)
{
    const char *end = text + strlen(text), *plain = text;
    while (text < end) {
        uint32_t code_point = 0;
        size_t length = sp_utf8_decode(text, (size_t)(end - text), &code_point);
        bool control = code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0);
        if (length && !(control && escape_controls)) {
            text += length;
            continue;
        }
        sp_buffer_append(buffer, plain, (size_t)(text - plain));
        sp_buffer_printf(buffer, "\\x%02x", (uint8_t)*text);
        plain = ++text;
    }
    sp_buffer_append(buffer, plain, (size_t)(end - plain));
}

void sp_append_utf8(struct sp_buffer *buffer, const char *text)
{
    append_escaped(buffer, text, false);
}

void sp_append_printable(struct sp_buffer *buffer, const char *text)
{
    append_escaped(buffer, text, true);
}

void sp_format_hex(char *out, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        *out++ = "0123456789abcdef"[bytes[i] >> 4];
        *out++ = "0123456789abcdef"[bytes[i] & 15];
    }
    *out = '\0';
}

const char *sp_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool sp_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool sp_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}
