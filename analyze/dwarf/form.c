#include "analyze/dwarf/form.h"

struct sp_cursor sp_read_unit_extent(struct sp_cursor *section, uint8_t *offset_size)
{
    uint64_t length = sp_cursor_u32(section);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    if (length == UINT32_MAX)
        length = sp_cursor_u64(section);
    struct sp_cursor unit = *section;
    sp_cursor_take(section, length);
    unit.size = section->offset;
    unit.failed = section->failed;
    return unit;
}

unsigned sp_form_size(uint32_t form, struct sp_dwarf_format format)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sup8:
    case DW_FORM_ref_sig8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return format.address_size;
    case DW_FORM_ref_addr:
        return format.version == 2 ? format.address_size : format.offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return format.offset_size;
    default:
        return SP_FORM_SIZE_VARIES;
    }
}

struct sp_dwarf_value sp_read_form(struct sp_cursor *cursor, uint32_t form,
                                   struct sp_dwarf_format format)
{
    if (form == DW_FORM_indirect)
        form = (uint32_t)sp_read_uleb(cursor);
    struct sp_dwarf_value value = {.number = cursor->offset, .form = form};
    unsigned size;
    switch (form) {
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        value.number = sp_read_uleb(cursor);
        break;
    case DW_FORM_sdata:
        value.number = (uint64_t)sp_read_sleb(cursor);
        break;
    case DW_FORM_string:
        sp_cursor_string(cursor);
        break;
    case DW_FORM_exprloc:
    case DW_FORM_block:
        sp_cursor_take(cursor, sp_read_uleb(cursor));
        break;
    case DW_FORM_block1:
        sp_cursor_take(cursor, sp_cursor_u8(cursor));
        break;
    case DW_FORM_block2:
        sp_cursor_take(cursor, sp_cursor_u16(cursor));
        break;
    case DW_FORM_block4:
        sp_cursor_take(cursor, sp_cursor_u32(cursor));
        break;
    default:
        size = sp_form_size(form, format);
        if (size == SP_FORM_SIZE_VARIES)
            sp_cursor_fail(cursor);
        else if (size > sizeof value.number)
            sp_cursor_take(cursor, size);
        else
            value.number = size ? sp_cursor_integer(cursor, size) : 1;
    }
    return value;
}
