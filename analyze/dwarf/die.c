#include "analyze/dwarf/die.h"

static struct sp_cursor unit_cursor(const struct sp_unit *unit, uint64_t offset)
{
    return sp_cursor_at((struct sp_bytes){unit->dwarf->sections.info.data, unit->end}, offset);
}

static bool read_values(struct sp_unit *unit, uint64_t offset, const struct sp_abbreviation *layout,
                        struct sp_cursor *cursor, struct sp_die *die)
{
    for (uint32_t i = 0; i < layout->attribute_count; i++) {
        const struct sp_attribute_layout *attribute = &layout->attributes[i];
        struct sp_dwarf_value value = {(uint64_t)attribute->constant, attribute->form};
        if (attribute->size == sizeof(uint32_t))
            value.number = sp_cursor_u32(cursor);
        else if (attribute->size == sizeof(uint8_t))
            value.number = sp_cursor_u8(cursor);
        else if (attribute->size)
            value = sp_read_form(cursor, attribute->form, unit->format);
        if (attribute->field < SP_DIE_FIELD_COUNT)
            die->values[attribute->field] = value;
    }
    die->unit = unit;
    die->offset = offset;
    die->end = cursor->offset;
    die->fields = layout->fields;
    die->tag = layout->tag;
    die->has_children = layout->has_children;
    unit->dwarf->damaged |= cursor->failed;
    return !cursor->failed;
}

bool sp_die_read(struct sp_unit *unit, uint64_t offset, struct sp_die *die)
{
    struct sp_cursor cursor = unit_cursor(unit, offset);
    const struct sp_abbreviation *layout =
        sp_abbreviations_find(unit->abbreviations, sp_read_uleb(&cursor));
    unit->dwarf->damaged |= !layout;
    return layout && read_values(unit, offset, layout, &cursor, die);
}

const char *sp_die_string(const struct sp_die *die, enum sp_die_field field)
{
    if (!sp_die_has(die, field))
        return NULL;
    const char *text =
        sp_unit_string(die->unit, die->values[field], die->unit->dwarf->sections.info);
    return text && *text ? text : NULL;
}

bool sp_die_attribute(const struct sp_die *die, unsigned name, struct sp_dwarf_value *value)
{
    struct sp_cursor cursor = unit_cursor(die->unit, die->offset);
    const struct sp_abbreviation *layout =
        sp_abbreviations_find(die->unit->abbreviations, sp_read_uleb(&cursor));
    for (uint32_t i = 0; i < layout->attribute_count; i++) {
        const struct sp_attribute_layout *attribute = &layout->attributes[i];
        *value = (struct sp_dwarf_value){(uint64_t)attribute->constant, attribute->form};
        if (attribute->size)
            *value = sp_read_form(&cursor, attribute->form, die->unit->format);
        if (attribute->name == name)
            return true;
    }
    return false;
}

bool sp_die_block(const struct sp_die *die, struct sp_dwarf_value value, struct sp_bytes *bytes)
{
    struct sp_cursor cursor = unit_cursor(die->unit, value.number);
    switch (value.form) {
    case DW_FORM_exprloc:
    case DW_FORM_block:
        bytes->size = sp_read_uleb(&cursor);
        break;
    case DW_FORM_block1:
        bytes->size = sp_cursor_u8(&cursor);
        break;
    case DW_FORM_block2:
        bytes->size = sp_cursor_u16(&cursor);
        break;
    case DW_FORM_block4:
        bytes->size = sp_cursor_u32(&cursor);
        break;
    default:
        return false;
    }
    bytes->data = sp_cursor_take(&cursor, bytes->size);
    return !cursor.failed;
}

struct sp_error *sp_die_follow(const struct sp_die *die, enum sp_die_field field,
                               struct sp_die *target, bool *found)
{
    *found = false;
    if (!sp_die_has(die, field))
        return NULL;
    return sp_die_follow_value(die, die->values[field], target, found);
}

struct sp_error *sp_die_follow_value(const struct sp_die *die, struct sp_dwarf_value reference,
                                     struct sp_die *target, bool *found)
{
    *found = false;
    struct sp_unit *unit = die->unit;
    uint64_t offset = reference.number;
    switch (reference.form) {
    case DW_FORM_ref1:
    case DW_FORM_ref2:
    case DW_FORM_ref4:
    case DW_FORM_ref8:
    case DW_FORM_ref_udata:
        offset += unit->offset;
        break;
    case DW_FORM_ref_addr:
        unit = sp_dwarf_unit_at(unit->dwarf, offset);
        break;
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
    case DW_FORM_GNU_ref_alt:
        unit = sp_dwarf_unit_at(unit->dwarf->supplement, offset);
        break;
    default:
        return NULL;
    }
    if (!unit)
        return NULL;
    SP_TRY(sp_unit_load(unit));
    struct sp_die read;
    *found = sp_die_read(unit, offset, &read);
    if (*found)
        *target = read;
    return NULL;
}

struct sp_die_walk sp_die_walk_below(const struct sp_die *die)
{
    return (struct sp_die_walk){.unit = die->unit,
                                .cursor = unit_cursor(die->unit, die->end),
                                .next_depth = die->has_children};
}

static void skip_values(struct sp_cursor *cursor, const struct sp_abbreviation *layout,
                        struct sp_dwarf_format format)
{
    sp_cursor_take(cursor, layout->fixed_size);
    for (uint32_t i = layout->fixed_count; i < layout->attribute_count; i++) {
        const struct sp_attribute_layout *attribute = &layout->attributes[i];
        if (attribute->size != SP_FORM_SIZE_VARIES)
            sp_cursor_take(cursor, attribute->size);
        else if (attribute->form == DW_FORM_exprloc)
            sp_cursor_take(cursor, sp_read_uleb(cursor));
        else
            sp_read_form(cursor, attribute->form, format);
    }
}

bool sp_die_walk_next(struct sp_die_walk *walk, unsigned kinds, struct sp_die *die)
{
    struct sp_unit *unit = walk->unit;
    struct sp_cursor *cursor = &walk->cursor;
    size_t depth = walk->next_depth, least = depth;
    while (depth && sp_cursor_left(cursor)) {
        uint64_t offset = cursor->offset, code = sp_read_uleb(cursor);
        if (!code) {
            depth--;
            least = SP_MIN(least, depth);
            continue;
        }
        const struct sp_abbreviation *layout = sp_abbreviations_find(unit->abbreviations, code);
        if (!layout) {
            sp_cursor_fail(cursor);
        } else if (layout->kinds & kinds) {
            walk->depth = depth;
            walk->least_depth = least;
            walk->next_depth = depth + layout->has_children;
            return read_values(unit, offset, layout, cursor, die);
        } else {
            skip_values(cursor, layout, unit->format);
            depth += layout->has_children;
        }
    }
    unit->dwarf->damaged |= cursor->failed;
    walk->next_depth = 0;
    return false;
}
