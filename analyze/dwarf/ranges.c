/* The addresses that an entry covers. */
#include "analyze/dwarf/die.h"

enum {
    SHORTEST_ENTRY = 3
};

static struct sp_error *add_if_kept(const struct sp_unit *unit, uint64_t start, uint64_t end,
                                    uint64_t value, sp_spans *spans)
{
    return sp_unit_kept_range(unit, start, end) ? sp_spans_add(spans, start, end, value) : NULL;
}

/* A base that is stated, but is not in the code, is that of a discarded section. Offsets from it
 * could reach code that was kept. */
static bool is_discarded_base(const struct sp_unit *unit, uint64_t base)
{
    return !sp_unit_kept_range(unit, base, base + 1);
}

/* .debug_ranges, before DWARF 5. */
static struct sp_error *add_pairs(struct sp_unit *unit, uint64_t offset, uint64_t value,
                                  sp_spans *spans)
{
    const struct sp_unit *owner = unit->skeleton ? unit->skeleton : unit;
    struct sp_cursor list = sp_cursor_at(owner->dwarf->sections.ranges,
                                         offset + (unit->skeleton ? owner->ranges_base : 0));
    size_t size = unit->format.address_size;
    uint64_t base = unit->base_address, sets_base = size == 8 ? UINT64_MAX : UINT32_MAX;
    for (;;) {
        uint64_t start = sp_cursor_integer(&list, size), end = sp_cursor_integer(&list, size);
        if (list.failed || (!start && !end) || !sp_dwarf_spend(unit->dwarf, 2 * size))
            break;
        if (start == sets_base)
            base = end;
        else if (!base || !is_discarded_base(unit, base))
            SP_TRY(add_if_kept(unit, base + start, base + end, value, spans));
    }
    unit->dwarf->damaged |= list.failed;
    return NULL;
}

/* .debug_rnglists. */
static struct sp_error *add_entries(struct sp_unit *unit, uint64_t offset, uint64_t value,
                                    sp_spans *spans)
{
    struct sp_cursor list = sp_cursor_at(unit->dwarf->sections.rnglists, offset);
    size_t size = unit->format.address_size;
    uint64_t base = unit->base_address;
    bool discarded = false;
    for (uint8_t kind; (kind = sp_cursor_u8(&list)) != DW_RLE_end_of_list &&
                       sp_dwarf_spend(unit->dwarf, SHORTEST_ENTRY);) {
        uint64_t start, end;
        if (kind == DW_RLE_offset_pair)
            start = base + sp_read_uleb(&list);
        else if (kind < DW_RLE_offset_pair)
            start = sp_unit_indexed_address(unit, sp_read_uleb(&list));
        else
            start = sp_cursor_integer(&list, size);
        switch (kind) {
        case DW_RLE_base_addressx:
        case DW_RLE_base_address:
            base = start;
            discarded = is_discarded_base(unit, base);
            continue;
        case DW_RLE_offset_pair:
            end = base + sp_read_uleb(&list);
            break;
        case DW_RLE_startx_endx:
            end = sp_unit_indexed_address(unit, sp_read_uleb(&list));
            break;
        case DW_RLE_start_end:
            end = sp_cursor_integer(&list, size);
            break;
        case DW_RLE_startx_length:
        case DW_RLE_start_length:
            end = start + sp_read_uleb(&list);
            break;
        default:
            sp_cursor_fail(&list);
            continue;
        }
        if (!list.failed && !(discarded && kind == DW_RLE_offset_pair))
            SP_TRY(add_if_kept(unit, start, end, value, spans));
    }
    unit->dwarf->damaged |= list.failed;
    return NULL;
}

struct sp_error *sp_die_add_ranges(const struct sp_die *die, uint64_t value, sp_spans *spans)
{
    struct sp_unit *unit = die->unit;
    if (sp_die_has(die, SP_DIE_RANGES)) {
        uint64_t offset = die->values[SP_DIE_RANGES].number;
        if (unit->format.version < 5)
            return add_pairs(unit, offset, value, spans);
        if (die->values[SP_DIE_RANGES].form == DW_FORM_rnglistx) {
            size_t size = unit->format.offset_size;
            struct sp_cursor entry =
                sp_cursor_at(unit->dwarf->sections.rnglists, unit->ranges_base + offset * size);
            offset = unit->ranges_base + sp_cursor_integer(&entry, size);
            if (entry.failed)
                offset = UINT64_MAX;
        }
        return add_entries(unit, offset, value, spans);
    }
    uint64_t start, end;
    if (!sp_die_has(die, SP_DIE_LOW_PC) || !sp_die_has(die, SP_DIE_HIGH_PC) ||
        !sp_unit_address(unit, die->values[SP_DIE_LOW_PC], &start))
        return NULL;
    if (!sp_unit_address(unit, die->values[SP_DIE_HIGH_PC], &end))
        end = start + die->values[SP_DIE_HIGH_PC].number;
    return add_if_kept(unit, start, end, value, spans);
}
