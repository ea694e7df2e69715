#include "analyze/dwarf/locations.h"

enum {
    /* A list is read for each address that is asked about, so a longer one is given up. */
    MOST_LIST_ENTRIES = 1 << 16,
    GNU_VIEW_PAIR = 9, /* DW_LLE_GNU_view_pair */
};

struct list {
    const struct sp_unit *unit;
    struct sp_cursor cursor;
    uint64_t base;
    bool has_ended;
};

/* An entry that only sets the base, or ends the list, has an empty range. */
struct list_entry {
    uint64_t start, end;
    struct sp_bytes expression;
};

static struct sp_bytes take_expression(struct list *list, uint64_t size)
{
    struct sp_cursor slice = sp_cursor_slice(&list->cursor, size);
    return (struct sp_bytes){slice.data, slice.size};
}

static uint64_t read_address(struct list *list)
{
    return sp_cursor_integer(&list->cursor, list->unit->format.address_size);
}

static uint64_t read_indexed_address(struct list *list)
{
    return sp_unit_indexed_address(list->unit, sp_read_uleb(&list->cursor));
}

/* .debug_loc, before DWARF 5. */
static struct list_entry read_pair(struct list *list)
{
    uint64_t sets_base = list->unit->format.address_size == 8 ? UINT64_MAX : UINT32_MAX;
    uint64_t start = read_address(list);
    uint64_t end = read_address(list);
    list->has_ended = !start && !end;
    if (start == sets_base)
        list->base = end;
    if (list->has_ended || start == sets_base)
        return (struct list_entry){0};
    return (struct list_entry){list->base + start, list->base + end,
                               take_expression(list, sp_cursor_u16(&list->cursor))};
}

/* .debug_loclists. The split DWARF 4 of gcc and clang has the first four kinds, with lengths of a
 * fixed size. */
static struct list_entry read_tagged(struct list *list)
{
    struct sp_cursor *cursor = &list->cursor;
    bool is_early = list->unit->format.version < 5;
    struct list_entry entry = {0};
    switch (sp_cursor_u8(cursor)) {
    case DW_LLE_base_addressx:
        list->base = read_indexed_address(list);
        return entry;
    case DW_LLE_base_address:
        list->base = read_address(list);
        return entry;
    case GNU_VIEW_PAIR:
        sp_read_uleb(cursor);
        sp_read_uleb(cursor);
        return entry;
    case DW_LLE_startx_endx:
        entry.start = read_indexed_address(list);
        entry.end = read_indexed_address(list);
        break;
    case DW_LLE_startx_length:
        entry.start = read_indexed_address(list);
        entry.end = entry.start + (is_early ? sp_cursor_u32(cursor) : sp_read_uleb(cursor));
        break;
    case DW_LLE_offset_pair:
        entry.start = list->base + sp_read_uleb(cursor);
        entry.end = list->base + sp_read_uleb(cursor);
        break;
    case DW_LLE_start_end:
        entry.start = read_address(list);
        entry.end = read_address(list);
        break;
    case DW_LLE_start_length:
        entry.start = read_address(list);
        entry.end = entry.start + sp_read_uleb(cursor);
        break;
    default:
        list->has_ended = true;
        return entry;
    }
    entry.expression =
        take_expression(list, is_early ? sp_cursor_u16(cursor) : sp_read_uleb(cursor));
    return entry;
}

/* The offsets of a unit's lists follow its header in the section. */
static uint64_t offsets_base(struct sp_unit *unit)
{
    if (unit->skeleton)
        return unit->ranges_base; /* that header has the same size */
    struct sp_die root;
    struct sp_dwarf_value base;
    if (sp_die_read(unit, unit->root_offset, &root) &&
        sp_die_attribute(&root, DW_AT_loclists_base, &base))
        return base.number;
    return UINT32_MAX;
}

static struct sp_cursor open_list(struct sp_unit *unit, struct sp_dwarf_value value)
{
    const struct sp_dwarf_sections *sections = &unit->dwarf->sections;
    if (unit->format.version < 5)
        return sp_cursor_at(sections->loc, value.number);
    if (value.form != DW_FORM_loclistx)
        return sp_cursor_at(sections->loclists, value.number);
    uint64_t base = offsets_base(unit);
    size_t size = unit->format.offset_size;
    struct sp_cursor offsets = sp_cursor_at(sections->loclists, base + value.number * size);
    uint64_t offset = sp_cursor_integer(&offsets, size);
    return offsets.failed ? offsets : sp_cursor_at(sections->loclists, base + offset);
}

static bool refers_to_list(const struct sp_unit *unit, uint32_t form)
{
    if (form == DW_FORM_data4 || form == DW_FORM_data8)
        return unit->format.version < 4;
    return form == DW_FORM_sec_offset || form == DW_FORM_loclistx;
}

struct sp_dwarf_location sp_die_location(const struct sp_die *die, unsigned attribute,
                                         uint64_t address)
{
    struct sp_unit *unit = die->unit;
    struct sp_dwarf_value value;
    struct sp_bytes expression;
    if (!sp_die_attribute(die, attribute, &value))
        return (struct sp_dwarf_location){0};
    if (sp_die_block(die, value, &expression))
        return (struct sp_dwarf_location){.expression = expression};
    if (!refers_to_list(unit, value.form))
        return (struct sp_dwarf_location){0};

    struct list list = {unit, open_list(unit, value), unit->base_address, false};
    bool is_tagged = unit->format.version >= 5 || unit->skeleton;
    struct list_entry first = {0};
    for (size_t i = 0; i < MOST_LIST_ENTRIES && !list.has_ended && !list.cursor.failed; i++) {
        struct list_entry entry = is_tagged ? read_tagged(&list) : read_pair(&list);
        if (first.start == first.end)
            first = entry;
        if (entry.start <= address && address < entry.end)
            return (struct sp_dwarf_location){
                .expression = entry.expression,
                .is_from_list = true,
                .start = entry.start,
                .is_later = !sp_bytes_equal(first.expression, entry.expression),
                .list_start = first.start};
    }
    return (struct sp_dwarf_location){.is_from_list = true};
}
