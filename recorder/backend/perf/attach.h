/* Attaching to running processes, thread by thread, while they go on creating threads.
 *
 * A new thread inherits the counters that its creator had when the clone began. It is known to have
 * them all if its FORK was seen, and either its creator is known to have inherited them, or this is
 * not the creator's first FORK since we attached to it. Every other thread that a later sweep of
 * /proc finds is attached to as well. Some of those then have two sets of counters, which shows in
 * their records: the newer set is closed. */
#pragma once

#include "recorder/backend/perf/counters.h"

struct sp_attachment {
    const struct sp_target *target;
    struct sp_counters *counters;
    struct sp_map covered; /* tid to the time from which a FORK proves its child covered */
    struct sp_pids listed; /* by the sweep that is under way */
    uint64_t last_attach_ns, next_sweep_ns; /* the latter is 0 once no thread can be missing */
    unsigned sweeps;
    uint32_t refused_threads; /* of descendants that we may not record */
    struct sp_last_record *last_records;
};

SP_MUST_CHECK struct sp_error *sp_attachment_begin(struct sp_attachment *attachment,
                                                   const struct sp_target *target,
                                                   struct sp_counters *counters);
void sp_attachment_free(struct sp_attachment *attachment);

/* Sees each record of the counter at `index`. `*duplicate` tells if it is to be left out. */
SP_MUST_CHECK struct sp_error *sp_attachment_observe(struct sp_attachment *attachment, size_t index,
                                                     const struct sp_record *record,
                                                     bool *duplicate);

/* After each round. It lists the threads, and after the next round attaches to those in doubt. */
SP_MUST_CHECK struct sp_error *sp_attachment_sweep(struct sp_attachment *attachment);
