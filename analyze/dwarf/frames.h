/* The entries of .eh_frame and .debug_frame, and the sorted table of .eh_frame_hdr. */
#pragma once

#include "analyze/dwarf/form.h"

struct sp_frame_section {
    struct sp_bytes bytes;
    uint64_t address;
};

/* Set the sections that exist, and zero the rest. */
struct sp_frames {
    struct sp_frame_section eh_frame_hdr, eh_frame, debug_frame;
    uint8_t address_size;
};

/* What several entries share: a CIE. A zeroed one is yet to be read. */
struct sp_frame_common {
    bool is_read, is_unknown, has_augmentation_data;
    uint8_t address_encoding, lsda_encoding;
    uint64_t offset, size;
    struct sp_cursor instructions;
};

/* An FDE. Anything else has an empty range and a failed cursor. */
struct sp_frame_entry {
    uint64_t start, end;
    struct sp_cursor instructions;
    uint64_t lsda; /* the address of its table of exception handlers, or 0 */
};

/* A number in one of the DW_EH_PE_ encodings. `section_address` is that of the cursor's data. */
uint64_t sp_read_encoded_pointer(struct sp_cursor *cursor, uint8_t encoding,
                                 uint64_t section_address, size_t address_size);

/* Reads the entry at `cursor`, which is over `section`. `common` becomes its CIE; pass the same one
 * for the next entry of the section, which likely shares it. */
struct sp_frame_entry sp_frames_read_entry(const struct sp_frames *frames,
                                           const struct sp_frame_section *section,
                                           struct sp_cursor *cursor,
                                           struct sp_frame_common *common);

/* Passes over an address that is written as `common` says. */
void sp_frames_skip_address(const struct sp_frames *frames, const struct sp_frame_common *common,
                            struct sp_cursor *cursor);

struct sp_frame_table {
    uint64_t eh_frame_address; /* 0 if it is not stated */
    const uint8_t *rows;
    size_t count;    /* 0 also where the table is not in the form that linkers write */
    bool is_unknown; /* there is one, in another form */
};

struct sp_frame_table sp_frames_table(const struct sp_frames *frames);

struct sp_frame_table_row {
    uint64_t start, entry_offset;
};

struct sp_frame_table_row sp_frames_table_row(const struct sp_frames *frames,
                                              const struct sp_frame_table *table, size_t number);
