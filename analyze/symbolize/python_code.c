#include "analyze/symbolize/python_code.h"

#include "formats/base/cursor.h"

enum {
    REPLACEMENT_CHARACTER = 0xfffd,
    LAST_CHARACTER = 0x10ffff,
    FIRST_SURROGATE = 0xd800,
    LAST_SURROGATE = 0xdfff,
    ESCAPED_BYTES = 0xdc80, /* the surrogates that stand for the bytes from 0x80 */
};

static void append_character(struct sp_buffer *text, uint32_t character)
{
    if (character >= ESCAPED_BYTES && character < ESCAPED_BYTES + 0x80) {
        sp_buffer_byte(text, (uint8_t)character);
        return;
    }
    if (!character || character > LAST_CHARACTER ||
        (character >= FIRST_SURROGATE && character <= LAST_SURROGATE))
        character = REPLACEMENT_CHARACTER;

    static const struct {
        uint32_t end;
        uint8_t lead;
    } forms[] = {{0x80, 0}, {0x800, 0xc0}, {0x10000, 0xe0}, {LAST_CHARACTER + 1, 0xf0}};
    unsigned following = 0;
    while (character >= forms[following].end)
        following++;
    sp_buffer_byte(text, (uint8_t)(forms[following].lead | character >> 6 * following));
    while (following--)
        sp_buffer_byte(text, 0x80 | (character >> 6 * following & 0x3f));
}

void sp_python_append_text(struct sp_buffer *text, struct sp_bytes characters, uint32_t width)
{
    if (width != 1 && width != 2 && width != 4)
        return;
    for (struct sp_cursor cursor = sp_cursor_at(characters, 0); sp_cursor_left(&cursor) >= width;)
        append_character(text, (uint32_t)sp_cursor_integer(&cursor, width));
}

/* Only the first byte of an entry has its top bit set. It holds the entry's form, and how many
 * instructions that covers. */
enum {
    ENTRY_START = 0x80,
    FIRST_ONE_LINE_FORM = 10, /* those before stay on the line; these three move by 0, 1 and 2 */
    NO_COLUMN_FORM = 13,
    LONG_FORM = 14,
    NO_LOCATION_FORM = 15,
};

/* Six bits a byte, the lowest first. The lowest of all is the sign. */
static int64_t take_signed(struct sp_cursor *table)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 36; shift += 6) {
        uint8_t byte = sp_cursor_u8(table);
        value |= (uint64_t)(byte & 0x3f) << shift;
        if (!(byte & 0x40))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

uint32_t sp_python_line(struct sp_bytes line_table, uint32_t first_line, uint64_t instruction)
{
    int64_t line = first_line;
    uint64_t end = 0;
    for (struct sp_cursor table = sp_cursor_at(line_table, 0); sp_cursor_left(&table);) {
        uint8_t byte = sp_cursor_u8(&table);
        if (!(byte & ENTRY_START))
            continue; /* columns */
        unsigned form = byte >> 3 & 15;
        if (form == NO_COLUMN_FORM || form == LONG_FORM)
            line += take_signed(&table);
        else if (form >= FIRST_ONE_LINE_FORM && form != NO_LOCATION_FORM)
            line += form - FIRST_ONE_LINE_FORM;
        end += (byte & 7) + 1;
        if (instruction >= end)
            continue;
        if (form == NO_LOCATION_FORM || table.failed || line < 0 || line > INT32_MAX)
            return 0;
        return (uint32_t)line;
    }
    return 0;
}
