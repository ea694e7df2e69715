/* A wait lasts from the switch that takes a thread off its CPU to the one that gives it one again.
 * It becomes a sample of the event off-cpu, or of runnable if the thread was preempted.
 *
 * Its waker is that of the thread's last wake-up. That may have come just before the switch, when
 * the thread was past the point of no return. If it was not, the wake-up is withdrawn. */
#pragma once

#include "analyze/ingest/regions.h"

/* Zeroed but for the first group of fields, it is empty. */
struct sp_waits {
    const struct sp_run_writer *writer;
    const struct sp_open_regions *regions;

    struct sp_map by_thread;
    uint64_t switch_cost_ns; /* how much of each wait is CPU time */
    bool are_sampled;        /* only some have a stack, and those stand for the others */
    int64_t shortfall_ns[2]; /* by `was_preempted`: the waits' true time, less their weights */
    uint64_t last_gap_ns;
    struct sp_waiter *last_woken; /* by the last WAKEUP, if its waker's stack may yet come */
};

/* The sample that was last added to the queue has the stack of the thread's next wait. */
SP_MUST_CHECK struct sp_error *sp_waits_take_stack(struct sp_waits *waits, struct sp_thread *thread,
                                                   uint64_t weight);
SP_MUST_CHECK struct sp_error *sp_waits_take_switch(struct sp_waits *waits,
                                                    struct sp_thread *thread,
                                                    const struct sp_record *record);

/* Either thread is NULL if it is not known. */
SP_MUST_CHECK struct sp_error *sp_waits_take_wakeup(struct sp_waits *waits,
                                                    const struct sp_thread *woken,
                                                    const struct sp_thread *waker,
                                                    const struct sp_record *record);
/* Whether the sample is of the last wake-up's waker. If so, add it to the queue and take it. */
bool sp_waits_awaits_waker_stack(const struct sp_waits *waits, const struct sp_record *sample);
SP_MUST_CHECK struct sp_error *sp_waits_take_waker_stack(struct sp_waits *waits,
                                                         struct sp_thread *waker);

/* Records up to this time may be missing. */
static inline void sp_waits_note_gap(struct sp_waits *waits, uint64_t time_ns)
{
    waits->last_gap_ns = time_ns;
}

/* The thread ends, or calls exec. */
SP_MUST_CHECK struct sp_error *
sp_waits_end_thread(struct sp_waits *waits, const struct sp_thread *thread, uint64_t time_ns);
/* Counts every open wait up to the time, after which nothing is known. */
SP_MUST_CHECK struct sp_error *sp_waits_interrupt(struct sp_waits *waits, uint64_t time_ns);

void sp_waits_free(struct sp_waits *waits);
