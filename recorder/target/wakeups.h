/* Chooses the wake-ups that the spool gets: those of recorded threads, each once, and with a waker
 * only if that is recorded too. So the stack of a task outside the recording is never written. */
#pragma once

#include "formats/base/map.h"
#include "formats/spool/record.h"

/* Zeroed, it knows no thread. */
struct sp_wakeups {
    struct sp_map threads; /* by tid */
};

void sp_wakeups_free(struct sp_wakeups *wakeups);

/* Follows the threads and their switches. It takes a record of any type. */
SP_MUST_CHECK struct sp_error *sp_wakeups_observe(struct sp_wakeups *wakeups,
                                                  const struct sp_record *record);

/* Gives a backend's WAKEUP its pid, and may take its waker away. False leaves the record out. */
bool sp_wakeups_admit(struct sp_wakeups *wakeups, struct sp_record *record);

/* Passes on a WAKEUP for each thread that has been woken, and has no CPU yet. */
SP_MUST_CHECK struct sp_error *sp_wakeups_restate(const struct sp_wakeups *wakeups,
                                                  uint64_t time_ns, struct sp_sink *sink);
