/* Where the routines start in code that neither symbols nor CFI describe.
 *
 * The code is read once from its start. A routine starts at the target of a call. One also starts
 * after an instruction that control cannot pass, unless a jump ties what follows to the routine
 * before, or what follows takes down a frame that it has not built. */
#pragma once

#include "analyze/disassemble/frame_search.h"

enum {
    /* Reading more would hold up the analysis for seconds. */
    SP_MOST_UNDESCRIBED_BYTES = 32 << 20
};

struct sp_routines;

/* Reads the text from `start` to `end`, which is within the limit above. Its bytes must outlive the
 * result. */
SP_MUST_CHECK struct sp_error *sp_routines_create(const struct sp_text *text, uint64_t start,
                                                  uint64_t end, struct sp_routines **routines);
void sp_routines_destroy(struct sp_routines *routines);
SP_DEFINE_AUTO(struct sp_routines, sp_routines_destroy)

/* The answer does not depend on earlier questions. It is empty for padding before the first. */
SP_MUST_CHECK struct sp_error *sp_routines_find(struct sp_routines *routines, uint64_t address,
                                                struct sp_routine *routine);
