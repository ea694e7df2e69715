/* For whom a set of waits waited: who ended them, and what that thread did in the meantime.
 *
 * Where the waker was itself waiting, and has a waker, that one is asked in turn, for the same
 * stretch of time. So the answer is the work at the end of the chain. Wakers are followed whatever
 * the filters are. */
#pragma once

#include "analyze/report/call_sites.h"
#include "analyze/report/cells.h"

enum sp_thread_state {
    SP_STATE_RUNNING,
    SP_STATE_RUNNABLE,
    SP_STATE_BLOCKED,
};

/* What the reports on waits keep of a sample. CPU time has no length. */
struct sp_time_span {
    int64_t start_ns, end_ns, weight;
    int64_t woken_ns; /* may be SP_UNKNOWN */
    uint32_t thread_id, stack_id, waker_thread_id, waker_stack_id;
    enum sp_thread_state state;
    enum sp_wait_reason reason;
};

struct sp_time_span sp_time_span_of(const struct sp_profile *profile,
                                    const struct sp_profile_sample *sample);

/* For how many waits it stands: more than 1 only after sp-rec --off-cpu=N. */
static inline int64_t sp_time_span_multiplier(const struct sp_time_span *span)
{
    if (span->end_ns > span->start_ns)
        return span->weight / (span->end_ns - span->start_ns);
    return 1;
}

struct sp_time_spans {
    struct sp_time_span *items;
    size_t count, capacity;
};

/* What every thread did, and when. Set `sites`, and zero the rest. It is read when first needed. */
struct sp_thread_histories {
    struct sp_call_sites *sites;
    struct sp_time_spans spans; /* by thread and time */
    SP_VECTOR(size_t) first;    /* by thread id, and one past the last */
};

void sp_thread_histories_free(struct sp_thread_histories *histories);
#define SP_AUTO_HISTORIES __attribute__((cleanup(sp_thread_histories_free)))

/* A part of the waits' time, and the threads that it is owed to. */
struct sp_waker_share {
    double ns;
    uint32_t thread_id; /* the first */
    bool has_other_threads, has_other_names;
    const char *path;  /* of call sites; NULL for a waker without a stack */
    uint32_t stack_id; /* one that has this path */
    /* Of an activity: */
    enum sp_thread_state state;
    enum sp_wait_reason reason;
    uint32_t link; /* the wait through which it was reached: a place in `links` plus 1, or 0 */
    size_t order;  /* in which they were met, to break ties */
};

struct sp_waker_shares {
    SP_VECTOR(struct sp_waker_share) rows;
    struct sp_interner keys;
};

/* Zeroed, it is empty. */
struct sp_waker_summary {
    double woken_ns, blocked_ns; /* of the waits that have a waker: all, and before the wake-up */
    struct sp_waker_shares wakers, activities; /* largest first */
    struct sp_waker_shares links;              /* the wakers' own waits that were followed */
};

SP_MUST_CHECK struct sp_error *sp_summarize_wakers(struct sp_thread_histories *histories,
                                                   const struct sp_time_spans *waits,
                                                   struct sp_waker_summary *summary);
void sp_waker_summary_free(struct sp_waker_summary *summary);
#define SP_AUTO_WAKER_SUMMARY __attribute__((cleanup(sp_waker_summary_free)))

/* For people: the main wakers and activities, as paragraphs. `whole_ns` is all the waits' time. */
SP_MUST_CHECK struct sp_error *sp_print_wakers(struct sp_printer *printer,
                                               const struct sp_profile *profile,
                                               const struct sp_waker_summary *summary,
                                               const char *verb, double whole_ns);

/* For scripts: the main waker, and the main activity. */
SP_MUST_CHECK struct sp_error *sp_put_wakers(struct sp_cells *cells, struct sp_call_sites *sites,
                                             const struct sp_waker_summary *summary);

/* "name (tid)". */
void sp_append_thread(struct sp_buffer *text, const struct sp_profile *profile, uint32_t thread_id);
