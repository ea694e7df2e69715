#include "analyze/dwarf/unit_index.h"

void sp_unit_index_free(struct sp_unit_index *index)
{
    sp_vector_free(&index->listed);
    sp_vector_free(&index->unlisted);
    free(index->is_listed);
}

static struct sp_error *read_range_set(struct sp_unit_index *index, const struct sp_dwarf *dwarf,
                                       struct sp_cursor *section)
{
    uint8_t offset_size;
    size_t set_offset = section->offset;
    struct sp_cursor set = sp_read_unit_extent(section, &offset_size);
    uint16_t version = sp_cursor_u16(&set);
    const struct sp_unit *unit = sp_dwarf_unit_at(dwarf, sp_cursor_integer(&set, offset_size));
    size_t size = sp_cursor_u8(&set), segment_size = sp_cursor_u8(&set);
    if (set.failed || version != 2 || !unit || size != unit->format.address_size || segment_size)
        return NULL;
    size_t number = (size_t)(unit - dwarf->units.items);
    sp_cursor_take(&set, (set_offset - set.offset) & (2 * size - 1));
    while (sp_cursor_left(&set) >= 2 * size) {
        uint64_t start = sp_cursor_integer(&set, size), end = start + sp_cursor_integer(&set, size);
        if (sp_unit_kept_range(unit, start, end))
            SP_TRY(sp_spans_add(&index->listed, start, end, number));
    }
    index->is_listed[number] = true;
    return NULL;
}

static struct sp_error *read_listed(struct sp_unit_index *index, const struct sp_dwarf *dwarf)
{
    SP_TRY_ALLOC(index->is_listed = calloc(dwarf->units.count + 1, sizeof *index->is_listed));
    for (struct sp_cursor all = sp_cursor_at(dwarf->sections.aranges, 0); sp_cursor_left(&all);)
        SP_TRY(read_range_set(index, dwarf, &all));
    return sp_spans_sort(&index->listed);
}

static struct sp_error *read_unlisted(struct sp_unit_index *index, struct sp_dwarf *dwarf)
{
    index->has_unlisted = true;
    for (size_t number = 0; number < dwarf->units.count; number++) {
        struct sp_unit *unit = &dwarf->units.items[number];
        struct sp_die root;
        if (index->is_listed[number] || unit->type == DW_UT_type || unit->type == DW_UT_partial)
            continue;
        SP_TRY(sp_unit_load(unit));
        if (sp_die_read(unit, unit->root_offset, &root))
            SP_TRY(sp_die_add_ranges(&root, number, &index->unlisted));
    }
    return sp_spans_sort(&index->unlisted);
}

struct sp_error *sp_unit_index_find(struct sp_unit_index *index, struct sp_dwarf *dwarf,
                                    uint64_t address, struct sp_unit **unit)
{
    if (!index->is_listed)
        SP_TRY(read_listed(index, dwarf));
    /* Of the units that claim one copy of an inline function, the linker kept the first one's. */
    const struct sp_span *span = sp_spans_lowest(&index->listed, address);
    if (!span && !index->has_unlisted)
        SP_TRY(read_unlisted(index, dwarf));
    if (!span)
        span = sp_spans_lowest(&index->unlisted, address);
    *unit = span ? &dwarf->units.items[span->value] : NULL;
    return span ? sp_unit_load(*unit) : NULL;
}
