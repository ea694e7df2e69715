/* How DWARF stores numbers and attribute values. */
#pragma once

#include <dwarf.h>

#include "formats/base/cursor.h"

struct sp_dwarf_format {
    uint8_t version, address_size, offset_size;
};

/* `number` is what is stored: a constant, an offset or an index. For an inline string or a block,
 * it is the cursor's offset of the bytes. */
struct sp_dwarf_value {
    uint64_t number;
    uint32_t form;
};

enum {
    SP_FORM_SIZE_VARIES = 0xff
};

static inline uint64_t sp_read_uleb(struct sp_cursor *cursor)
{
    if (SP_LIKELY(sp_cursor_left(cursor) && cursor->data[cursor->offset] < 0x80))
        return cursor->data[cursor->offset++];
    return sp_cursor_varint(cursor);
}

static inline int64_t sp_read_sleb(struct sp_cursor *cursor)
{
    size_t start = cursor->offset;
    uint64_t value = sp_read_uleb(cursor);
    size_t bits = 7 * (cursor->offset - start);
    return (int64_t)(bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value);
}

/* Reads the length that starts a unit, and gives a cursor over the rest of that unit, with the
 * offsets of `section`. `*offset_size` becomes 4 or 8. */
struct sp_cursor sp_read_unit_extent(struct sp_cursor *section, uint8_t *offset_size);

unsigned sp_form_size(uint32_t form, struct sp_dwarf_format format);

/* An unknown form fails the cursor. */
struct sp_dwarf_value sp_read_form(struct sp_cursor *cursor, uint32_t form,
                                   struct sp_dwarf_format format);
