#include "analyze/dwarf/frame_index.h"

void sp_frame_index_free(struct sp_frame_index *index)
{
    sp_vector_free(&index->scanned);
}

/* The last row that starts at or before the address, or else the first. */
static size_t search_table(const struct sp_frames *frames, const struct sp_frame_table *table,
                           uint64_t address)
{
    size_t number = 0;
    for (size_t count = table->count; count > 1; count -= count / 2)
        if (sp_frames_table_row(frames, table, number + count / 2).start <= address)
            number += count / 2;
    return number;
}

static struct sp_frame_entry entry_of_row(const struct sp_frames *frames,
                                          const struct sp_frame_table *table, size_t number)
{
    struct sp_cursor cursor = sp_cursor_at(frames->eh_frame.bytes,
                                           sp_frames_table_row(frames, table, number).entry_offset);
    return sp_frames_read_entry(frames, &frames->eh_frame, &cursor, &(struct sp_frame_common){0});
}

static struct sp_error *scan(struct sp_frame_index *index, const struct sp_frame_section *section)
{
    struct sp_frame_common common = {0};
    for (struct sp_cursor all = sp_cursor_at(section->bytes, 0); sp_cursor_left(&all);) {
        struct sp_frame_entry entry = sp_frames_read_entry(&index->frames, section, &all, &common);
        if (entry.start < entry.end && entry.start >= index->code_start)
            SP_TRY(sp_spans_add(&index->scanned, entry.start, entry.end, 0));
    }
    return NULL;
}

bool sp_frames_find_listed(const struct sp_frames *frames, uint64_t address,
                           struct sp_frame_entry *entry)
{
    const struct sp_frame_table table = sp_frames_table(frames);
    if (!table.count)
        return false;
    *entry = entry_of_row(frames, &table, search_table(frames, &table, address));
    return entry->start <= address && address < entry->end;
}

struct sp_error *sp_frame_index_find(struct sp_frame_index *index, uint64_t address,
                                     struct sp_span *range)
{
    struct sp_frame_entry entry;
    if (sp_frames_find_listed(&index->frames, address, &entry)) {
        *range = (struct sp_span){.start = entry.start, .end = entry.end};
        return NULL;
    }
    if (!index->has_scanned) {
        index->has_scanned = true;
        if (!sp_frames_table(&index->frames).count)
            SP_TRY(scan(index, &index->frames.eh_frame));
        SP_TRY(scan(index, &index->frames.debug_frame));
        SP_TRY(sp_spans_sort(&index->scanned));
    }
    const struct sp_span *found = sp_spans_nearest(&index->scanned, address);
    *range = found ? *found : (struct sp_span){0};
    return NULL;
}

void sp_frame_index_narrow_to_gap(const struct sp_frame_index *index, uint64_t address,
                                  struct sp_span *gap)
{
    const struct sp_frame_table table = sp_frames_table(&index->frames);
    size_t first = table.count ? search_table(&index->frames, &table, address) : 0;
    for (size_t row = first; row < SP_MIN(first + 2, table.count); row++) {
        struct sp_frame_entry entry = entry_of_row(&index->frames, &table, row);
        if (entry.start > address)
            gap->end = SP_MIN(gap->end, entry.start);
        else if (entry.end <= address)
            gap->start = SP_MAX(gap->start, entry.end);
    }
    sp_spans_narrow_to_gap(&index->scanned, address, gap);
}
