#include "analyze/dwarf/unit.h"

#include "analyze/dwarf/die.h"
#include "analyze/dwarf/lines.h"

enum {
    LEAST_ALLOWANCE = 16 << 20,
    MOST_READINGS = 8,
};

static bool read_unit_header(struct sp_cursor *section, struct sp_unit *unit)
{
    struct sp_dwarf_format *format = &unit->format;
    unit->offset = section->offset;
    struct sp_cursor header = sp_read_unit_extent(section, &format->offset_size);
    uint16_t version = sp_cursor_u16(&header);
    format->version = (uint8_t)version;
    unit->type = version >= 5 ? sp_cursor_u8(&header) : DW_UT_compile;
    if (version >= 5)
        format->address_size = sp_cursor_u8(&header);
    unit->abbreviations_offset = sp_cursor_integer(&header, format->offset_size);
    if (version < 5)
        format->address_size = sp_cursor_u8(&header);
    if (unit->type == DW_UT_skeleton || unit->type == DW_UT_split_compile)
        unit->dwo_id = sp_cursor_u64(&header);
    else if (unit->type == DW_UT_type || unit->type == DW_UT_split_type)
        sp_cursor_take(&header, sizeof(uint64_t) + format->offset_size);
    unit->root_offset = header.offset;
    unit->end = header.size;
    return !header.failed && version >= 2 && version <= 5 &&
           (format->address_size == 4 || format->address_size == 8);
}

struct sp_error *sp_dwarf_create(const struct sp_dwarf_sections *sections,
                                 struct sp_dwarf **created)
{
    SP_AUTO(sp_dwarf_destroy) struct sp_dwarf *dwarf = calloc(1, sizeof *dwarf);
    SP_TRY_ALLOC(dwarf);
    dwarf->sections = *sections;
    dwarf->allowance =
        LEAST_ALLOWANCE +
        MOST_READINGS * (sections->info.size + sections->abbrev.size + sections->line.size +
                         sections->ranges.size + sections->rnglists.size);
    for (struct sp_cursor info = sp_cursor_at(sections->info, 0); sp_cursor_left(&info);) {
        struct sp_unit unit = {.dwarf = dwarf};
        if (read_unit_header(&info, &unit))
            SP_TRY(sp_vector_push(&dwarf->units, unit));
        else
            dwarf->damaged = true;
    }
    *created = SP_TAKE(dwarf);
    return NULL;
}

void sp_dwarf_destroy(struct sp_dwarf *dwarf)
{
    if (!dwarf)
        return;
    SP_MAP_FOR_EACH (entry, &dwarf->line_tables)
        sp_line_table_destroy(entry->pointer);
    sp_map_free(&dwarf->line_tables);
    sp_vector_free(&dwarf->units);
    sp_map_free(&dwarf->abbreviation_tables);
    sp_arena_free(&dwarf->arena);
    free(dwarf);
}

static int compare_offset_to_unit(const void *key, const void *item)
{
    const uint64_t offset = *(const uint64_t *)key;
    const struct sp_unit *unit = item;
    return offset < unit->offset ? -1 : offset >= unit->end;
}

struct sp_unit *sp_dwarf_unit_at(const struct sp_dwarf *dwarf, uint64_t offset)
{
    if (!dwarf || !dwarf->units.count)
        return NULL;
    return bsearch(&offset, dwarf->units.items, dwarf->units.count, sizeof(struct sp_unit),
                   compare_offset_to_unit);
}

/* Units may share a table, but its sizes hold for one format only. */
static struct sp_error *load_abbreviations(struct sp_unit *unit)
{
    struct sp_dwarf *dwarf = unit->dwarf;
    struct sp_dwarf_format format = unit->format;
    uint64_t key = unit->abbreviations_offset << 3 | (format.version == 2) << 2 |
                   (format.address_size == 8) << 1 | (format.offset_size == 8);
    struct sp_abbreviations *table = sp_map_pointer(&dwarf->abbreviation_tables, key);
    if (!table) {
        SP_TRY_ALLOC(table = sp_arena_allocate(&dwarf->arena, sizeof *table));
        struct sp_cursor cursor = sp_cursor_at(dwarf->sections.abbrev, unit->abbreviations_offset);
        if (dwarf->allowance)
            SP_TRY(sp_abbreviations_read(&cursor, format, &dwarf->arena, table));
        sp_dwarf_spend(dwarf, cursor.failed && !cursor.offset
                                  ? 0
                                  : cursor.offset - unit->abbreviations_offset);
        SP_TRY(sp_map_set_pointer(&dwarf->abbreviation_tables, key, table));
    }
    unit->abbreviations = table;
    return NULL;
}

struct sp_error *sp_unit_load(struct sp_unit *unit)
{
    if (unit->abbreviations)
        return NULL;
    SP_TRY(load_abbreviations(unit));
    struct sp_die root;
    if (!sp_die_read(unit, unit->root_offset, &root))
        return NULL;
    unit->addr_base = sp_die_number(&root, SP_DIE_ADDR_BASE);
    unit->str_offsets_base = sp_die_number(&root, SP_DIE_STR_OFFSETS_BASE);
    unit->ranges_base = sp_die_number(&root, SP_DIE_RANGES_BASE);
    if (unit->type == DW_UT_split_compile) {
        /* Its tables are the only ones in their sections, and follow the headers there. */
        unit->str_offsets_base = unit->format.offset_size == 8 ? 16 : 8;
        unit->ranges_base = unit->str_offsets_base + sizeof(uint32_t);
    }
    if (sp_die_has(&root, SP_DIE_DWO_ID))
        unit->dwo_id = sp_die_number(&root, SP_DIE_DWO_ID);
    if (sp_die_has(&root, SP_DIE_LOW_PC))
        sp_unit_address(unit, root.values[SP_DIE_LOW_PC], &unit->base_address);
    unit->directory = sp_die_string(&root, SP_DIE_COMP_DIR);
    unit->dwo_name = sp_die_string(&root, SP_DIE_DWO_NAME);
    unit->language = (uint32_t)sp_die_number(&root, SP_DIE_LANGUAGE);
    unit->has_lines = sp_die_has(&root, SP_DIE_STMT_LIST);
    unit->lines_offset = sp_die_number(&root, SP_DIE_STMT_LIST);
    return NULL;
}

struct sp_error *sp_dwarf_join_split_unit(struct sp_dwarf *dwarf, struct sp_unit *skeleton,
                                          struct sp_unit **split)
{
    *split = NULL;
    SP_FOR_EACH (unit, &dwarf->units) {
        SP_TRY(sp_unit_load(unit));
        if (unit->dwo_id == skeleton->dwo_id && unit->type != DW_UT_split_type) {
            unit->skeleton = skeleton;
            unit->base_address = skeleton->base_address;
            *split = unit;
            break;
        }
    }
    return NULL;
}

static const char *string_at(struct sp_bytes section, uint64_t offset)
{
    struct sp_cursor cursor = sp_cursor_at(section, offset);
    const char *text = sp_cursor_string(&cursor);
    return cursor.failed ? NULL : text;
}

const char *sp_unit_string(const struct sp_unit *unit, struct sp_dwarf_value value,
                           struct sp_bytes inline_section)
{
    const struct sp_dwarf *dwarf = unit->dwarf;
    switch (value.form) {
    case DW_FORM_string:
        return string_at(inline_section, value.number);
    case DW_FORM_strp:
        return string_at(dwarf->sections.str, value.number);
    case DW_FORM_line_strp:
        return string_at(dwarf->sections.line_str, value.number);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return dwarf->supplement ? string_at(dwarf->supplement->sections.str, value.number) : NULL;
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index: {
        size_t size = unit->format.offset_size;
        struct sp_cursor entry =
            sp_cursor_at(dwarf->sections.str_offsets, unit->str_offsets_base + value.number * size);
        uint64_t offset = sp_cursor_integer(&entry, size);
        return entry.failed ? NULL : string_at(dwarf->sections.str, offset);
    }
    default:
        return NULL;
    }
}

uint64_t sp_unit_indexed_address(const struct sp_unit *unit, uint64_t index)
{
    const struct sp_unit *owner = unit->skeleton ? unit->skeleton : unit;
    size_t size = owner->format.address_size;
    struct sp_cursor entry =
        sp_cursor_at(owner->dwarf->sections.addr, owner->addr_base + index * size);
    return sp_cursor_integer(&entry, size);
}

bool sp_unit_address(const struct sp_unit *unit, struct sp_dwarf_value value, uint64_t *address)
{
    switch (value.form) {
    case DW_FORM_addr:
        *address = value.number;
        return true;
    case DW_FORM_addrx:
    case DW_FORM_addrx1:
    case DW_FORM_addrx2:
    case DW_FORM_addrx3:
    case DW_FORM_addrx4:
    case DW_FORM_GNU_addr_index:
        *address = sp_unit_indexed_address(unit, value.number);
        return true;
    default:
        return false;
    }
}
