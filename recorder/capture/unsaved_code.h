/* The mappings of one process whose files are still to be saved. Without unwinding, any word of a
 * sample that points into one of them has to count as a caller. */
#pragma once

#include "recorder/capture/binaries.h"

/* A zeroed one is out of date. */
struct sp_unsaved_code {
    bool up_to_date; /* clear it when the mappings or the segment change */
    bool any;
    size_t saved_count;
    uint64_t filter[64]; /* a bit for each hash of an address; most words are ruled out by it */
};

/* Saves the files that the sample may lead into. It costs nothing once there are none left. */
SP_MUST_CHECK struct sp_error *sp_unsaved_code_visit(struct sp_unsaved_code *code,
                                                     struct sp_binary_set *binaries,
                                                     const struct sp_record *record,
                                                     const struct sp_tracked_process *process);
