/* CPU time that was counted and not sampled becomes rows of the event cpu, with one frame that
 * names the cause, so that every share is one of the true total.
 *
 * The recorder reports such time thread by thread. What its total still lacks belongs to no known
 * thread. Every recording has a little of both, so the rows are held back until the input ends, or
 * very many wait, and a small remainder is then dropped as noise. */
#pragma once

#include "analyze/process/tasks.h"

struct sp_run;

struct sp_unsampled_span {
    struct sp_thread *thread; /* NULL if it is not known */
    int64_t region_id;
    uint64_t start_ns, end_ns;
    double weight;
    uint32_t cause;
};

/* One per input. Zeroed but for `interval_start_ns`, it is empty. */
struct sp_unsampled {
    SP_VECTOR(struct sp_unsampled_span) spans;
    /* Between CPU_TIME records: the counted time that neither samples nor spans cover. */
    SP_VECTOR(struct sp_unsampled_span) remainders;
    uint64_t interval_start_ns, counted_ns;
    double interval_covered, period_ns;
    /* Since rows were last stored. `surplus` is what is covered beyond the count. */
    double sampled, surplus, lost_samples;
    bool is_counted, was_paused, user_only;
};

static inline void sp_unsampled_note_sample(struct sp_unsampled *unsampled, uint64_t weight,
                                            bool is_stored_already)
{
    unsampled->period_ns = (double)weight;
    unsampled->interval_covered += (double)weight;
    if (!is_stored_already)
        unsampled->sampled += (double)weight;
}

/* Takes an UNSAMPLED, CPU_TIME or GAP record. */
SP_MUST_CHECK struct sp_error *sp_unsampled_take(struct sp_run *run,
                                                 const struct sp_record *record);

/* Stores what is held back, unless it is noise. */
SP_MUST_CHECK struct sp_error *sp_unsampled_settle(struct sp_run *run);

void sp_unsampled_free(struct sp_unsampled *unsampled);
