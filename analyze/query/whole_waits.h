/* --rotate cuts a wait into a sample for each segment, and only one of them has the waker. This
 * joins them again. Two real waits never touch, as the thread runs between them. */
#pragma once

#include "formats/profile/profile.h"

/* Set `visit` and `context`, and zero the rest. */
struct sp_wait_joiner {
    sp_sample_visitor *visit;
    void *context;
    bool has_wait;
    struct sp_profile_sample wait; /* the last, which the next sample may continue */
};

/* A visitor of samples that come by thread and time. `context` is the joiner. */
SP_MUST_CHECK struct sp_error *sp_wait_joiner_take(void *context,
                                                   const struct sp_profile_sample *sample);
/* Passes on the wait that is held back, if any. */
SP_MUST_CHECK struct sp_error *sp_wait_joiner_flush(struct sp_wait_joiner *joiner);
