#include "analyze/dwarf/frame_index.h"

#include "analyze/dwarf/form.h"

enum {
    FORMAT_MASK = 0x0f,
    BASE_MASK = 0x70,
    TABLE_ENTRY_SIZE = 8,
};

void sp_frame_index_free(struct sp_frame_index *index)
{
    sp_vector_free(&index->scanned);
}

static uint64_t read_pointer(struct sp_cursor *cursor, uint8_t encoding, uint64_t section_address,
                             size_t address_size)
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

/* How the entries that share a CIE of .eh_frame write their addresses. */
static uint8_t address_encoding(const struct sp_frame_index *index, uint64_t cie_offset)
{
    uint8_t offset_size;
    struct sp_cursor section = sp_cursor_at(index->eh_frame.bytes, cie_offset);
    struct sp_cursor cie = sp_read_unit_extent(&section, &offset_size);
    sp_cursor_take(&cie, sizeof(uint32_t));
    uint8_t version = sp_cursor_u8(&cie);
    const char *augmentation = sp_cursor_string(&cie);
    sp_cursor_take(&cie, version >= 4 ? 2 : 0);
    /* Two alignment factors, the return address register, and the size of the augmentation. */
    for (int i = 0; i < 4 && *augmentation == 'z'; i++)
        sp_read_uleb(&cie);
    for (const char *letter = augmentation; *augmentation == 'z' && *letter; letter++) {
        if (*letter == 'R')
            return sp_cursor_u8(&cie);
        if (*letter == 'P')
            read_pointer(&cie, sp_cursor_u8(&cie), 0, index->address_size);
        else if (*letter == 'L')
            sp_cursor_take(&cie, 1);
    }
    return cie.failed ? DW_EH_PE_omit : DW_EH_PE_absptr;
}

/* Reads one entry. A CIE gives an empty range. */
static struct sp_span read_entry(const struct sp_frame_index *index,
                                 const struct sp_frame_section *section, struct sp_cursor *cursor)
{
    uint8_t offset_size, encoding = DW_EH_PE_absptr;
    struct sp_cursor entry = sp_read_unit_extent(cursor, &offset_size);
    if (section == &index->eh_frame) {
        uint64_t here = entry.offset, distance = sp_cursor_u32(&entry);
        encoding = distance ? address_encoding(index, here - distance) : DW_EH_PE_omit;
    } else if ((uint32_t)sp_cursor_integer(&entry, offset_size) == UINT32_MAX) {
        encoding = DW_EH_PE_omit;
    }
    uint64_t start = read_pointer(&entry, encoding, section->address, index->address_size);
    uint64_t size = read_pointer(&entry, encoding & FORMAT_MASK, 0, index->address_size);
    return entry.failed ? (struct sp_span){0}
                        : (struct sp_span){.start = start, .end = start + size};
}

/* Gives the address of .eh_frame, and the sorted table if it has the form that linkers write. */
static uint64_t read_header(const struct sp_frame_index *index, struct sp_bytes *table)
{
    const struct sp_frame_section *section = &index->eh_frame_hdr;
    struct sp_cursor header = sp_cursor_at(section->bytes, 0);
    uint8_t version = sp_cursor_u8(&header), frame_encoding = sp_cursor_u8(&header);
    uint8_t count_encoding = sp_cursor_u8(&header), table_encoding = sp_cursor_u8(&header);
    uint64_t address = read_pointer(&header, frame_encoding, section->address, index->address_size);
    uint64_t count = read_pointer(&header, count_encoding, section->address, index->address_size);
    *table = (struct sp_bytes){0};
    if (version == 1 && table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4) &&
        count <= sp_cursor_left(&header) / TABLE_ENTRY_SIZE)
        *table = (struct sp_bytes){header.data + header.offset, count * TABLE_ENTRY_SIZE};
    return version == 1 ? address : 0;
}

uint64_t sp_eh_frame_address(const struct sp_frame_index *index)
{
    struct sp_bytes table;
    return read_header(index, &table);
}

static uint64_t table_address(const struct sp_frame_index *index, const uint8_t *field)
{
    int32_t distance;
    memcpy(&distance, field, sizeof distance);
    return index->eh_frame_hdr.address + (uint64_t)distance;
}

static struct sp_span search_table(const struct sp_frame_index *index, struct sp_bytes table,
                                   uint64_t address)
{
    const uint8_t *entry = table.data;
    for (size_t count = table.size / TABLE_ENTRY_SIZE; count > 1; count -= count / 2)
        if (table_address(index, entry + count / 2 * TABLE_ENTRY_SIZE) <= address)
            entry += count / 2 * TABLE_ENTRY_SIZE;
    uint64_t offset = table_address(index, entry + sizeof(int32_t)) - index->eh_frame.address;
    struct sp_cursor cursor = sp_cursor_at(index->eh_frame.bytes, offset);
    return read_entry(index, &index->eh_frame, &cursor);
}

static struct sp_error *scan(struct sp_frame_index *index, const struct sp_frame_section *section)
{
    for (struct sp_cursor all = sp_cursor_at(section->bytes, 0); sp_cursor_left(&all);) {
        struct sp_span range = read_entry(index, section, &all);
        if (range.start < range.end && range.start >= index->code_start)
            SP_TRY(sp_vector_push(&index->scanned, range));
    }
    return NULL;
}

struct sp_error *sp_frame_index_find(struct sp_frame_index *index, uint64_t address,
                                     struct sp_span *range)
{
    struct sp_bytes table;
    read_header(index, &table);
    if (table.size) {
        *range = search_table(index, table, address);
        if (range->start <= address && address < range->end)
            return NULL;
    }
    if (!index->has_scanned) {
        index->has_scanned = true;
        if (!table.size)
            SP_TRY(scan(index, &index->eh_frame));
        SP_TRY(scan(index, &index->debug_frame));
        SP_TRY(sp_spans_sort(&index->scanned));
    }
    const struct sp_span *found = sp_spans_nearest(&index->scanned, address);
    *range = found ? *found : (struct sp_span){0};
    return NULL;
}
