/* Where the exceptions that pass through a function are caught or cleaned up after. No jump leads
 * to those places, so only the function's LSDA, its table of handlers, tells that code starts
 * there.
 */
#pragma once

#include "analyze/dwarf/frames.h"
#include "formats/base/vector.h"

typedef SP_VECTOR(uint64_t) sp_landing_pads;

/* Appends them. `lsda` has the bytes from `entry->lsda` on. */
SP_MUST_CHECK struct sp_error *sp_read_landing_pads(const struct sp_frame_entry *entry,
                                                    struct sp_bytes lsda, sp_landing_pads *pads,
                                                    bool *is_whole);
