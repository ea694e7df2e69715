/* The index of a .dwp file: a hash table of unit IDs, then each unit's part of each section. */
#include "analyze/dwarf/unit.h"

/* Counts from 1; 0 if the ID is not there. */
static uint32_t find_row(struct sp_cursor *index, uint64_t slots, uint64_t id)
{
    struct sp_bytes ids = {sp_cursor_take(index, slots * 8), slots * 8};
    struct sp_bytes rows = {sp_cursor_take(index, slots * 4), slots * 4};
    uint64_t slot = id, step = id >> 32 | 1;
    for (uint64_t tried = 0; tried < slots && !index->failed; tried++, slot += step) {
        slot &= slots - 1;
        struct sp_cursor its_id = sp_cursor_at(ids, slot * 8);
        struct sp_cursor its_row = sp_cursor_at(rows, slot * 4);
        uint32_t row = sp_cursor_u32(&its_row);
        if (!row || sp_cursor_u64(&its_id) == id)
            return row;
    }
    return 0;
}

static struct sp_bytes *section_of_column(struct sp_dwarf_sections *sections, uint32_t column,
                                          uint32_t version)
{
    switch (column) {
    case DW_SECT_INFO:
        return &sections->info;
    case DW_SECT_ABBREV:
        return &sections->abbrev;
    case DW_SECT_STR_OFFSETS:
        return &sections->str_offsets;
    case DW_SECT_LOCLISTS:
        return version >= 5 ? &sections->loclists : &sections->loc;
    case DW_SECT_RNGLISTS:
        return version >= 5 ? &sections->rnglists : NULL;
    default:
        return NULL;
    }
}

bool sp_dwarf_select_from_package(struct sp_bytes index, uint64_t dwo_id,
                                  struct sp_dwarf_sections *sections)
{
    struct sp_cursor cursor = sp_cursor_at(index, 0);
    uint32_t version = sp_cursor_u32(&cursor);
    uint64_t columns = sp_cursor_u32(&cursor), units = sp_cursor_u32(&cursor);
    uint64_t row = find_row(&cursor, sp_cursor_u32(&cursor), dwo_id);
    if (!row || row > units)
        return false;
    struct sp_cursor offsets = sp_cursor_at(index, cursor.offset + row * columns * 4);
    struct sp_cursor sizes = sp_cursor_at(index, cursor.offset + (units + row) * columns * 4);
    for (uint64_t i = 0; i < columns && !cursor.failed; i++) {
        struct sp_bytes *section = section_of_column(sections, sp_cursor_u32(&cursor), version);
        uint32_t offset = sp_cursor_u32(&offsets), size = sp_cursor_u32(&sizes);
        if (!section)
            continue;
        struct sp_cursor part = sp_cursor_at(*section, offset);
        part = sp_cursor_slice(&part, size);
        *section = (struct sp_bytes){part.data, part.size};
    }
    return !cursor.failed && !offsets.failed && !sizes.failed;
}
