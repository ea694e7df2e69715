/* Decides when to give up stack bytes so as to keep samples.
 *
 * The kernel sets aside a whole stack copy for each sample, so a ring holds only a few dozen. A
 * recorder that gets no more of a CPU than each of hundreds of busy threads cannot empty it in
 * time. A second event, with a short copy, then samples in place of the first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed but for `ring_ns`, it is not shedding. */
struct sp_shedding {
    uint64_t ring_ns; /* how long a busy CPU takes to fill its ring with whole copies */
    bool is_on;
    uint64_t until_ns;
    /* The time for which whole copies were lost, or would have been, since `window_start_ns`. */
    uint64_t lost_ns, window_start_ns;
};

/* Before each round. `backlog_ns` is the age of the oldest sample in the rings, and `overflowed`
 * tells whether one of them is full. Returns whether `is_on` has changed. */
bool sp_shedding_update(struct sp_shedding *shedding, uint64_t now_ns, uint64_t backlog_ns,
                        bool overflowed);
