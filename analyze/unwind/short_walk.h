/* Nearly every stack is made of ordinary calls, whose rules need only the stack pointer and the
 * frame pointer. This walks such a stack several times as fast as the whole unwinder does, straight
 * from the cache, and gives up at anything else. */
#pragma once

#include "analyze/unwind/unwinder.h"

/* The sample has a PC and a stack pointer. Unless `*is_whole`, the walk means nothing. */
SP_MUST_CHECK struct sp_error *sp_short_walk(const struct sp_address_space *space,
                                             const struct sp_architecture *architecture,
                                             const struct sp_sample_record *sample,
                                             struct sp_walk *walk, bool *is_whole);
