/* CPU time that was counted and not sampled becomes rows of the event cpu, with one frame that
 * names the cause, so that every share is one of the true total.
 *
 * The recorder reports such time thread by thread. What its total still lacks belongs to no known
 * thread. Every recording has a little of both, so the rows are held back until they are clearly
 * more than noise, or the input ends. When that is depends on the records alone. */
#pragma once

#include "analyze/ingest/regions.h"

struct sp_unsampled_span {
    struct sp_thread *thread; /* NULL if it is not known */
    int64_t region_id;
    uint64_t start_ns, end_ns;
    double weight;
    uint32_t cause;
};

/* One for each input. Zeroed but for the first group of fields, it is empty. */
struct sp_unsampled {
    const struct sp_run_writer *writer;
    struct sp_tasks *tasks;
    const struct sp_open_regions *regions;
    uint64_t interval_start_ns; /* of the time since the last CPU_TIME record */

    struct sp_tally *tally; /* NULL until the input declares the event cpu */
    bool user_only, is_counted, was_paused, has_waits;
    uint64_t counted_ns, first_interval_start_ns;
    double period_ns, sampled, lost_samples;
    double interval_covered;
    double surplus; /* what samples and spans cover beyond the count */

    SP_VECTOR(struct sp_unsampled_span) spans;
    /* For each interval: the counted time that neither samples nor spans cover. */
    SP_VECTOR(struct sp_unsampled_span) remainders;
    double held[SP_UNSAMPLED_CAUSE_COUNT], stored[SP_UNSAMPLED_CAUSE_COUNT];
};

static inline void sp_unsampled_note_sample(struct sp_unsampled *unsampled, uint64_t weight)
{
    unsampled->period_ns = (double)weight;
    unsampled->interval_covered += (double)weight;
    unsampled->sampled += (double)weight;
}

void sp_unsampled_note_gap(struct sp_unsampled *unsampled, const struct sp_gap_record *gap);
SP_MUST_CHECK struct sp_error *sp_unsampled_take_report(struct sp_unsampled *unsampled,
                                                        const struct sp_record *record);
SP_MUST_CHECK struct sp_error *sp_unsampled_take_count(struct sp_unsampled *unsampled,
                                                       const struct sp_record *record);

/* Writes all that is held back, or drops it as noise. */
SP_MUST_CHECK struct sp_error *sp_unsampled_settle(struct sp_unsampled *unsampled);

void sp_unsampled_free(struct sp_unsampled *unsampled);
