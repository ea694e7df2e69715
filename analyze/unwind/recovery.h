/* Recovers the outer frames of stacks that are deeper than their copies.
 *
 * A frame is told by its stack pointer and its site. Who called it is seen in the copies of the
 * thread's other samples, and in the far stacks that the recorder read just after them. Neither is
 * of the sample's own moment, so a caller is taken only where the sightings around that moment show
 * that it stood still, or where the frame's function is never seen with another. A far stack's
 * return address whose call leads to some other function is no sighting. Where the callers stay
 * unknown, the root may still be known.
 *
 * The evidence is the samples of one batch, so the result does not depend on the number of threads,
 * nor on how much of a growing input exists. */
#pragma once

#include "analyze/unwind/unwinder.h"

/* In place of a site's number: frames are missing here. */
#define SP_MISSING_FRAMES (UINT32_C(1) << 29)

/* What a sample's stack gains. */
struct sp_recovered {
    size_t sample;     /* as it was given to sp_recovery_add */
    size_t first_site; /* in `sites` */
    size_t site_count; /* they continue the walk, leaf first */
    bool is_whole;
};

/* Zeroed, it is empty. */
struct sp_recovered_stacks {
    SP_VECTOR(struct sp_recovered) stacks;
    SP_VECTOR(uint32_t) sites;
};

/* The samples of a batch, until it is solved. It serves one thread. */
struct sp_recovery;

SP_MUST_CHECK struct sp_error *sp_recovery_create(struct sp_site_table *sites,
                                                  struct sp_recovery **recovery);
void sp_recovery_destroy(struct sp_recovery *recovery);

/* Call it for the samples in order, each with its walk and a number that is its own. */
SP_MUST_CHECK struct sp_error *sp_recovery_add(struct sp_recovery *recovery,
                                               const struct sp_address_space *space, uint32_t tid,
                                               const struct sp_sample_record *record,
                                               const struct sp_walk *walk, size_t sample);

/* Adds to `recovered`, and forgets the samples. */
SP_MUST_CHECK struct sp_error *sp_recovery_solve(struct sp_recovery *recovery,
                                                 struct sp_recovered_stacks *recovered);
