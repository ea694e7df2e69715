/* A wait lasts from the switch that takes a thread off its CPU to the one that gives it one again.
 * It becomes a sample of the event off-cpu, or of runnable if the thread was preempted. */
#pragma once

#include "analyze/ingest/regions.h"

/* Zeroed but for the first group of fields, it is empty. */
struct sp_waits {
    const struct sp_run_writer *writer;
    const struct sp_open_regions *regions;

    struct sp_map by_thread;
    uint64_t switch_cost_ns; /* how much of each wait is CPU time */
};

/* The sample that was last added to the queue has the stack of the thread's next wait. */
SP_MUST_CHECK struct sp_error *sp_waits_take_stack(struct sp_waits *waits,
                                                   struct sp_thread *thread);
SP_MUST_CHECK struct sp_error *sp_waits_take_switch(struct sp_waits *waits,
                                                    struct sp_thread *thread,
                                                    const struct sp_record *record);

/* The thread ends, or calls exec. */
SP_MUST_CHECK struct sp_error *
sp_waits_end_thread(struct sp_waits *waits, const struct sp_thread *thread, uint64_t time_ns);
/* Counts every open wait up to the time, after which nothing is known. */
SP_MUST_CHECK struct sp_error *sp_waits_interrupt(struct sp_waits *waits, uint64_t time_ns);

void sp_waits_free(struct sp_waits *waits);
