#include "analyze/report/sql_file.h"

enum {
    DOS_END_OF_FILE = 0x1a
};

static bool skip_mark(struct sp_bytes *bytes, const char *mark)
{
    size_t size = strlen(mark);
    if (bytes->size < size || memcmp(bytes->data, mark, size) != 0)
        return false;
    *bytes = (struct sp_bytes){bytes->data + size, bytes->size - size};
    return true;
}

static void append_character(struct sp_buffer *text, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    sp_buffer_byte(text, (uint8_t)(leads[following] | code >> 6 * following));
    while (following--)
        sp_buffer_byte(text, 0x80 | (code >> 6 * following & 0x3f));
}

static void append_utf16(struct sp_buffer *text, struct sp_bytes bytes, bool big_endian)
{
    uint32_t high = 0;
    for (size_t at = 0; at + 1 < bytes.size; at += 2) {
        uint32_t unit = (uint32_t)bytes.data[at + !big_endian] << 8 | bytes.data[at + big_endian];
        if (unit >= 0xd800 && unit < 0xdc00)
            high = unit - 0xd800;
        else if (unit >= 0xdc00 && unit < 0xe000)
            append_character(text, 0x10000 + (high << 10) + unit - 0xdc00);
        else
            append_character(text, unit);
    }
}

struct sp_error *sp_decode_sql_file(struct sp_bytes bytes, const char *name, struct sp_buffer *text)
{
    SP_AUTO_BUFFER struct sp_buffer converted = {0};
    bool big_endian = skip_mark(&bytes, "\xfe\xff");
    if (big_endian || skip_mark(&bytes, "\xff\xfe")) {
        append_utf16(&converted, bytes, big_endian);
        SP_TRY_ALLOC(sp_buffer_string(&converted));
        bytes = (struct sp_bytes){converted.data, converted.size};
    }
    skip_mark(&bytes, "\xef\xbb\xbf");
    if (bytes.size && bytes.data[bytes.size - 1] == DOS_END_OF_FILE)
        bytes.size--;
    for (size_t at = 0; at < bytes.size; at++) {
        uint8_t byte = bytes.data[at];
        if (!byte)
            return sp_error_bad_data("%s holds a NUL, so it is not SQL text; save it as UTF-8",
                                     name);
        if (byte != '\n' || !at || bytes.data[at - 1] != '\r')
            sp_buffer_byte(text, byte == '\r' ? '\n' : byte);
    }
    SP_TRY_ALLOC(sp_buffer_string(text));
    return NULL;
}
