/* Adds up weighted stacks by function, outer function, line and call. The database's totals and
 * those of a filtered report both come from here.
 *
 * A stack is a list of the caller's own frame numbers, which should be dense. The work follows the
 * frames in which a stack differs from the one before, so give them in the order of their samples.
 */
#pragma once

#include "formats/profile/totals.h"

struct sp_summed_frame {
    uint32_t function_id, outer_function_id;
    uint32_t file_id, line; /* 0 where unknown */
};

/* Is asked once for each frame that occurs. */
typedef struct sp_error *sp_frame_describer(void *context, uint32_t number,
                                            struct sp_summed_frame *frame);

struct sp_summation;

SP_MUST_CHECK struct sp_error *sp_summation_create(sp_frame_describer *describe, void *context,
                                                   struct sp_summation **summation);
void sp_summation_destroy(struct sp_summation *summation);
SP_DEFINE_AUTO(struct sp_summation, sp_summation_destroy)

/* `frames` is leaf first. A negative cost gives negative totals. */
SP_MUST_CHECK struct sp_error *sp_summation_add(struct sp_summation *summation,
                                                const uint32_t *frames, size_t depth,
                                                struct sp_stack_weight cost);

/* Fills an empty `totals` with the sums so far. */
SP_MUST_CHECK struct sp_error *sp_summation_totals(struct sp_summation *summation,
                                                   enum sp_totals_kind kind,
                                                   struct sp_totals *totals);

/* Starts again from nothing, at a cost that follows what was added. */
void sp_summation_clear(struct sp_summation *summation);
