/* Walks a sample's stack on past its copy, through the words that the recorder read later. What it
 * finds there are only candidates: see recovery.h. */
#pragma once

#include "analyze/unwind/unwinder.h"

/* Where a copy and its far stack are joined. Zeroed, it is ready. */
struct sp_far_memory {
    SP_VECTOR(uint8_t) zeros;
};

/* `walk` is the sample's own. Afterwards `far_walk` starts with the frames of `walk` and has more,
 * or else its depth is 0. `*has_moved_on` says that the last of those frames had gone on to another
 * call by the time of the read, or had returned. */
SP_MUST_CHECK struct sp_error *sp_walk_far(const struct sp_address_space *space,
                                           const struct sp_sample_record *sample,
                                           const struct sp_walk *walk, struct sp_far_memory *memory,
                                           struct sp_walk *far_walk, bool *has_moved_on);
