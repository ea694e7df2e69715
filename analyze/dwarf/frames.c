#include "analyze/dwarf/frames.h"

enum {
    FORMAT_MASK = 0x0f,
    BASE_MASK = 0x70,
    TABLE_ROW_SIZE = 8,
};

uint64_t sp_read_encoded_pointer(struct sp_cursor *cursor, uint8_t encoding,
                                 uint64_t section_address, size_t address_size)
{
    uint64_t base = 0;
    if ((encoding & BASE_MASK) == DW_EH_PE_pcrel)
        base = section_address + cursor->offset;
    else if ((encoding & BASE_MASK) == DW_EH_PE_datarel)
        base = section_address;
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_absptr:
        return base + sp_cursor_integer(cursor, address_size);
    case DW_EH_PE_uleb128:
        return base + sp_read_uleb(cursor);
    case DW_EH_PE_sleb128:
        return base + (uint64_t)sp_read_sleb(cursor);
    case DW_EH_PE_udata2:
        return base + sp_cursor_u16(cursor);
    case DW_EH_PE_sdata2:
        return base + (uint64_t)(int16_t)sp_cursor_u16(cursor);
    case DW_EH_PE_udata4:
        return base + sp_cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return base + (uint64_t)(int32_t)sp_cursor_u32(cursor);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + sp_cursor_u64(cursor);
    default:
        sp_cursor_fail(cursor);
        return 0;
    }
}

static void read_augmentation_data(const struct sp_frames *frames, const char *letters,
                                   struct sp_cursor data, struct sp_frame_common *common)
{
    for (; *letters && !data.failed; letters++) {
        if (*letters == 'R')
            common->address_encoding = sp_cursor_u8(&data);
        else if (*letters == 'P')
            sp_read_encoded_pointer(&data, sp_cursor_u8(&data), 0, frames->address_size);
        else if (*letters == 'L')
            common->lsda_encoding = sp_cursor_u8(&data);
    }
    common->is_unknown = data.failed;
}

static bool is_common(const struct sp_frames *frames, const struct sp_frame_section *section,
                      uint64_t link)
{
    return section == &frames->eh_frame ? !link : (uint32_t)link == UINT32_MAX;
}

static void read_common(const struct sp_frames *frames, const struct sp_frame_section *section,
                        uint64_t offset, struct sp_frame_common *common)
{
    uint8_t offset_size;
    struct sp_cursor all = sp_cursor_at(section->bytes, offset);
    struct sp_cursor cie = sp_read_unit_extent(&all, &offset_size);
    *common = (struct sp_frame_common){.is_read = true,
                                       .address_encoding = DW_EH_PE_absptr,
                                       .lsda_encoding = DW_EH_PE_omit,
                                       .offset = offset,
                                       .size = sp_cursor_left(&cie)};
    if (!is_common(frames, section, sp_cursor_integer(&cie, offset_size)))
        sp_cursor_fail(&cie);
    uint8_t version = sp_cursor_u8(&cie);
    const char *augmentation = sp_cursor_string(&cie);
    sp_cursor_take(&cie, version >= 4 ? 2 : 0);
    /* Two alignment factors, and the return address register. */
    sp_read_uleb(&cie);
    sp_read_uleb(&cie);
    if (version == 1)
        sp_cursor_take(&cie, 1);
    else
        sp_read_uleb(&cie);
    common->has_augmentation_data = *augmentation == 'z';
    if (common->has_augmentation_data)
        read_augmentation_data(frames, augmentation, sp_cursor_slice(&cie, sp_read_uleb(&cie)),
                               common);
    else /* the letters of signal frames, and of aarch64's second key and tagged stacks */
        common->is_unknown = augmentation[strspn(augmentation, "SBG")];
    common->instructions = cie;
}

/* A stored 0 means that there is none, whatever it would be relative to. */
static uint64_t read_lsda_pointer(const struct sp_frames *frames,
                                  const struct sp_frame_section *section, uint8_t encoding,
                                  struct sp_cursor data)
{
    struct sp_cursor again = data;
    if (!sp_read_encoded_pointer(&data, encoding & FORMAT_MASK, 0, frames->address_size))
        return 0;
    return sp_read_encoded_pointer(&again, encoding, section->address, frames->address_size);
}

struct sp_frame_entry sp_frames_read_entry(const struct sp_frames *frames,
                                           const struct sp_frame_section *section,
                                           struct sp_cursor *cursor, struct sp_frame_common *common)
{
    const struct sp_frame_entry none = {.instructions.failed = true};
    uint8_t offset_size;
    struct sp_cursor entry = sp_read_unit_extent(cursor, &offset_size);
    uint64_t here = entry.offset, link = sp_cursor_integer(&entry, offset_size);
    if (entry.failed || is_common(frames, section, link))
        return none;
    uint64_t common_offset = section == &frames->eh_frame ? here - link : link;
    if (!common->is_read || common->offset != common_offset)
        read_common(frames, section, common_offset, common);
    uint8_t encoding = common->address_encoding;
    uint64_t start =
        sp_read_encoded_pointer(&entry, encoding, section->address, frames->address_size);
    uint64_t size =
        sp_read_encoded_pointer(&entry, encoding & FORMAT_MASK, 0, frames->address_size);
    uint64_t lsda = 0;
    if (common->has_augmentation_data) {
        uint64_t data_size = sp_read_uleb(&entry);
        if (common->lsda_encoding != DW_EH_PE_omit)
            lsda = read_lsda_pointer(frames, section, common->lsda_encoding, entry);
        sp_cursor_take(&entry, data_size);
    }
    if (entry.failed || common->instructions.failed)
        return none;
    return (struct sp_frame_entry){start, start + size, entry, lsda};
}

void sp_frames_skip_address(const struct sp_frames *frames, const struct sp_frame_common *common,
                            struct sp_cursor *cursor)
{
    sp_read_encoded_pointer(cursor, common->address_encoding, 0, frames->address_size);
}

struct sp_frame_table sp_frames_table(const struct sp_frames *frames)
{
    const struct sp_frame_section *section = &frames->eh_frame_hdr;
    struct sp_cursor header = sp_cursor_at(section->bytes, 0);
    if (sp_cursor_u8(&header) != 1)
        return (struct sp_frame_table){0};
    uint8_t frame_encoding = sp_cursor_u8(&header), count_encoding = sp_cursor_u8(&header);
    uint8_t table_encoding = sp_cursor_u8(&header);
    uint64_t address =
        sp_read_encoded_pointer(&header, frame_encoding, section->address, frames->address_size);
    uint64_t count =
        sp_read_encoded_pointer(&header, count_encoding, section->address, frames->address_size);
    struct sp_frame_table table = {.eh_frame_address = address};
    if (header.failed || table_encoding == DW_EH_PE_omit)
        return table;
    table.is_unknown = count && table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4);
    if (!table.is_unknown && count <= sp_cursor_left(&header) / TABLE_ROW_SIZE) {
        table.rows = header.data + header.offset;
        table.count = count;
    }
    return table;
}

struct sp_frame_table_row sp_frames_table_row(const struct sp_frames *frames,
                                              const struct sp_frame_table *table, size_t number)
{
    int32_t distances[2];
    memcpy(distances, table->rows + number * TABLE_ROW_SIZE, sizeof distances);
    uint64_t base = frames->eh_frame_hdr.address;
    return (struct sp_frame_table_row){base + (uint64_t)distances[0],
                                       base + (uint64_t)distances[1] - frames->eh_frame.address};
}
