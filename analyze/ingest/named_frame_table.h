/* The frames that the input being read has stated by name (NAMED_FRAME records), and the
 * location that each has been given. */
#pragma once

#include "analyze/store/catalog.h"
#include "formats/spool/record.h"

struct sp_stated_frame {
    struct sp_frame_names names;
    const char *module; /* a path or a name; NULL if unknown */
    enum sp_frame_kind kind;
    uint32_t location_id; /* 0 until a sample has the frame */
};

/* Zeroed, it is empty. */
struct sp_named_frame_table {
    struct sp_map by_id;
    struct sp_arena storage;
};

/* Leaves it empty. */
void sp_named_frame_table_free(struct sp_named_frame_table *table);

/* Of two with one ID, the first holds. */
SP_MUST_CHECK struct sp_error *sp_named_frame_table_add(struct sp_named_frame_table *table,
                                                        const struct sp_named_frame_record *record);

/* A NAMED_SAMPLE's stack. */
struct sp_stated_stack {
    bool lacks_callers;
    size_t depth;
    struct sp_stated_frame *frames[]; /* leaf first; NULL for one that was not stated */
};

/* The stack lasts as long as both the table and the arena do. */
SP_MUST_CHECK struct sp_error *
sp_named_frame_table_stack(const struct sp_named_frame_table *table,
                           const struct sp_named_sample_record *sample, struct sp_arena *arena,
                           const struct sp_stated_stack **stack);
