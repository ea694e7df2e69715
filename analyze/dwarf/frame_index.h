/* Where functions start and end, by their call frame information, which stripping leaves. */
#pragma once

#include "analyze/dwarf/frames.h"
#include "analyze/dwarf/spans.h"

/* Set `frames` and `code_start`, and zero the rest. */
struct sp_frame_index {
    struct sp_frames frames;
    uint64_t code_start; /* an entry below it was discarded by the linker */
    sp_spans scanned;    /* what .eh_frame_hdr does not list */
    bool has_scanned;
};

void sp_frame_index_free(struct sp_frame_index *index);

/* The range of the entry that holds the address; an empty one if there is none. */
SP_MUST_CHECK struct sp_error *sp_frame_index_find(struct sp_frame_index *index, uint64_t address,
                                                   struct sp_span *range);

/* The entry that holds the address, if .eh_frame_hdr lists one. */
bool sp_frames_find_listed(const struct sp_frames *frames, uint64_t address,
                           struct sp_frame_entry *entry);

/* Shrinks `gap` to the stretch between entries, around an address that the above did not find. */
void sp_frame_index_narrow_to_gap(const struct sp_frame_index *index, uint64_t address,
                                  struct sp_span *gap);
