#include "analyze/dwarf/abbreviations.h"

#include "formats/base/vector.h"

enum {
    MOST_ATTRIBUTES = 128
};

static enum sp_die_field field_of(uint64_t attribute)
{
    switch (attribute) {
    case DW_AT_name:
        return SP_DIE_NAME;
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
        return SP_DIE_LINKAGE_NAME;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
        return SP_DIE_ORIGIN;
    case DW_AT_type:
        return SP_DIE_TYPE;
    case DW_AT_external:
        return SP_DIE_EXTERNAL;
    case DW_AT_artificial:
        return SP_DIE_ARTIFICIAL;
    case DW_AT_low_pc:
        return SP_DIE_LOW_PC;
    case DW_AT_high_pc:
        return SP_DIE_HIGH_PC;
    case DW_AT_ranges:
        return SP_DIE_RANGES;
    case DW_AT_decl_file:
        return SP_DIE_DECL_FILE;
    case DW_AT_decl_line:
        return SP_DIE_DECL_LINE;
    case DW_AT_decl_column:
        return SP_DIE_DECL_COLUMN;
    case DW_AT_call_file:
        return SP_DIE_CALL_FILE;
    case DW_AT_call_line:
        return SP_DIE_CALL_LINE;
    case DW_AT_language:
        return SP_DIE_LANGUAGE;
    case DW_AT_stmt_list:
        return SP_DIE_STMT_LIST;
    case DW_AT_comp_dir:
        return SP_DIE_COMP_DIR;
    case DW_AT_dwo_name:
    case DW_AT_GNU_dwo_name:
        return SP_DIE_DWO_NAME;
    case DW_AT_GNU_dwo_id:
        return SP_DIE_DWO_ID;
    case DW_AT_addr_base:
    case DW_AT_GNU_addr_base:
        return SP_DIE_ADDR_BASE;
    case DW_AT_str_offsets_base:
        return SP_DIE_STR_OFFSETS_BASE;
    case DW_AT_rnglists_base:
    case DW_AT_GNU_ranges_base:
        return SP_DIE_RANGES_BASE;
    default:
        return SP_DIE_FIELD_COUNT;
    }
}

static uint8_t kinds_of(const struct sp_abbreviation *entry)
{
    bool has_code = entry->fields & (1U << SP_DIE_LOW_PC | 1U << SP_DIE_RANGES);
    switch (entry->tag) {
    case DW_TAG_subprogram:
        return SP_DIE_ANY | SP_DIE_SCOPE | (has_code ? SP_DIE_FUNCTION_CODE : 0);
    case DW_TAG_inlined_subroutine:
        return SP_DIE_ANY | SP_DIE_INLINED_CODE;
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        return SP_DIE_ANY | SP_DIE_SCOPE;
    default:
        return SP_DIE_ANY;
    }
}

static void read_attributes(struct sp_cursor *cursor, struct sp_dwarf_format format,
                            struct sp_abbreviation *entry, struct sp_attribute_layout *layouts)
{
    for (;;) {
        uint64_t attribute = sp_read_uleb(cursor);
        uint32_t form = (uint32_t)sp_read_uleb(cursor);
        if (entry->attribute_count == MOST_ATTRIBUTES)
            sp_cursor_fail(cursor);
        if (cursor->failed || (!attribute && !form))
            return;
        struct sp_attribute_layout layout = {
            .constant = form == DW_FORM_implicit_const ? sp_read_sleb(cursor) : 1,
            .form = form,
            .name = (uint16_t)attribute,
            .size = (uint8_t)sp_form_size(form, format),
            .field = field_of(attribute),
        };
        if (attribute == DW_AT_specification && entry->fields & 1U << SP_DIE_ORIGIN)
            layout.field = SP_DIE_FIELD_COUNT;
        if (entry->fixed_count == entry->attribute_count && layout.size != SP_FORM_SIZE_VARIES) {
            entry->fixed_count++;
            entry->fixed_size += layout.size;
        }
        entry->fields |= 1U << layout.field;
        layouts[entry->attribute_count++] = layout;
    }
}

static int compare_codes(const void *a, const void *b)
{
    return SP_COMPARE(((const struct sp_abbreviation *)a)->code,
                      ((const struct sp_abbreviation *)b)->code);
}

struct sp_error *sp_abbreviations_read(struct sp_cursor *cursor, struct sp_dwarf_format format,
                                       struct sp_arena *arena, struct sp_abbreviations *table)
{
    SP_AUTO_VECTOR SP_VECTOR(struct sp_abbreviation) entries = {0};
    bool in_order = true;
    *table = (struct sp_abbreviations){0};
    for (uint64_t code; (code = sp_read_uleb(cursor));) {
        struct sp_attribute_layout layouts[MOST_ATTRIBUTES];
        struct sp_abbreviation entry = {.code = code, .tag = (uint16_t)sp_read_uleb(cursor)};
        entry.has_children = sp_cursor_u8(cursor);
        read_attributes(cursor, format, &entry, layouts);
        if (cursor->failed)
            break;
        entry.kinds = kinds_of(&entry);
        entry.attributes = sp_arena_copy(arena, layouts, entry.attribute_count * sizeof *layouts);
        SP_TRY_ALLOC(entry.attributes);
        SP_TRY(sp_vector_push(&entries, entry));
        in_order &= code == entries.count;
        table->describes_types |= entry.fields & 1U << SP_DIE_TYPE || entry.tag == DW_TAG_namespace;
    }
    if (!entries.count)
        return NULL;
    if (!in_order)
        sp_vector_sort(&entries, compare_codes);
    table->items = sp_arena_copy(arena, entries.items, entries.count * sizeof *entries.items);
    SP_TRY_ALLOC(table->items);
    table->count = entries.count;
    return NULL;
}

const struct sp_abbreviation *sp_abbreviations_search(const struct sp_abbreviations *table,
                                                      uint64_t code)
{
    const struct sp_abbreviation key = {.code = code};
    return table->count ? bsearch(&key, table->items, table->count, sizeof key, compare_codes)
                        : NULL;
}
