/* --scrub: takes out of a sample every value that unwinding cannot need. */
#pragma once

#include "formats/spool/record.h"

struct sp_scrubber;
struct sp_tracked_process; /* recorder/target/tracker.h */

SP_MUST_CHECK struct sp_error *sp_scrubber_create(struct sp_scrubber **scrubber);
void sp_scrubber_destroy(struct sp_scrubber *scrubber);
SP_DEFINE_AUTO(struct sp_scrubber, sp_scrubber_destroy)

/* Changes the sample's registers, and points its stack and user chain at scrubbed copies that stay
 * valid until the next call. `process` must hold every mapping made before the sample; with NULL,
 * only the stack pointer and the PC are kept. The cut at the argument block comes first, because
 * scrubbing erases the auxiliary vector. */
void sp_scrub_sample(struct sp_scrubber *scrubber, struct sp_sample_record *sample,
                     const struct sp_tracked_process *process);

/* The same for the sample of a wait. The first argument of its system call tells two locks or
 * descriptors apart, so it is replaced by a serial number: one for each distinct value. */
SP_MUST_CHECK struct sp_error *sp_scrub_wait_sample(struct sp_scrubber *scrubber,
                                                    struct sp_sample_record *sample,
                                                    const struct sp_tracked_process *process);
