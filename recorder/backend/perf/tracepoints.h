/* The scheduler's tracepoints, which tell who wakes whom.
 *
 * sched_waking fires in the task that starts a wake-up, so its sample has the waker's stack. It
 * also fires for a thread that was about to block and now need not. sched_wakeup tells the two
 * apart: only in the second case does it come before that thread has left its CPU.
 *
 * Both name the woken thread by its ID in the first PID namespace. Inside another, sched_switch is
 * sampled too, as its samples have both IDs of a thread. */
#pragma once

#include "formats/base/map.h"
#include "formats/perf_event/parser.h"

enum sp_tracepoint {
    SP_TRACEPOINT_WAKING,
    SP_TRACEPOINT_WAKEUP,
    SP_TRACEPOINT_SWITCH,
    SP_TRACEPOINT_COUNT,
};

/* Zeroed, there are none. */
struct sp_tracepoints {
    bool are_usable, in_pid_namespace;
    uint64_t ids[SP_TRACEPOINT_COUNT];
    uint32_t woken_offset; /* of the woken thread's ID, in the data of the first two */
    struct sp_map local_tids, global_tids; /* each by the other */
    struct sp_record waker_stack;
};

/* Reads their IDs from tracefs. If that is not mounted, it is mounted where nobody else sees it. */
bool sp_tracepoints_find(struct sp_tracepoints *tracepoints);
void sp_tracepoints_free(struct sp_tracepoints *tracepoints);

/* `record` is a tracepoint's sample, parsed from `bytes`. It becomes a WAKEUP without a pid, or
 * gets the type 0. The waker may be a task that is not recorded: some kernels report a wake-up to
 * the woken thread's events too. */
SP_MUST_CHECK struct sp_error *sp_tracepoints_translate(struct sp_tracepoints *tracepoints,
                                                        const struct perf_event_attr *attributes,
                                                        struct sp_bytes bytes,
                                                        struct sp_record *record);

/* The thread has ended. */
void sp_tracepoints_forget(struct sp_tracepoints *tracepoints, uint32_t tid);
