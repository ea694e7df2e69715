/* One recording while it is read. The parts of ingest/ work on this. */
#pragma once

#include "analyze/ingest/analysis.h"
#include "analyze/ingest/flaws.h"
#include "analyze/ingest/unsampled.h"

/* What is open in a thread. */
struct sp_activity {
    struct sp_thread *thread;
    bool has_next_stack, waiting, preempted;
    struct sp_stack_finding next_stack, wait_stack; /* `stack_id` is 0 for a wait without one */
    uint64_t wait_start_ns;
    uint32_t wait_cpu;
    SP_VECTOR(struct sp_region_row) regions; /* outermost first */
    uint64_t regions_too_deep;
};

struct sp_run {
    struct sp_analysis *analysis;
    struct sp_run_row row;
    struct sp_arena storage;
    uint64_t origin_ns;
    struct sp_tasks tasks;
    struct sp_kernel_names kernel;
    SP_VECTOR(struct sp_segment_row) segments; /* those that are stored */

    /* The input that is being read. */
    struct sp_segment_row segment;
    uint64_t latest_ns;
    /* If an earlier analysis stored the start of this input, records up to there only rebuild the
     * state, and waits count from where it stopped. */
    bool replaying;
    uint64_t stored_until_ns;
    struct {
        struct sp_tally *tally; /* NULL for wait stacks */
        bool declared;
    } events[SP_MAX_EVENTS];
    struct sp_tally *cpu_tally; /* NULL if the input has no event cpu */
    struct sp_unsampled unsampled;
    uint64_t switch_cost_ns;

    struct sp_map activity_by_thread;
    size_t open_regions;
    struct sp_map allocations_by_process;
    struct sp_flaws flaws;
};

/* Reads the sources, which are of one recording and in order, into a new or an earlier run.
 * `*repeated` counts those that brought nothing new. The sources are destroyed on the way. */
SP_MUST_CHECK struct sp_error *sp_run_ingest(struct sp_analysis *analysis,
                                             struct sp_source **sources, size_t count,
                                             int64_t *run_id, size_t *repeated);

/* From the recording's clock to the run's. */
static inline int64_t sp_run_time(const struct sp_run *run, uint64_t time_ns)
{
    return time_ns > run->origin_ns ? (int64_t)SP_MIN(time_ns - run->origin_ns, INT64_MAX / 2) : 0;
}

/* run_rows.c: the run's own rows, and those of its tasks. */
SP_MUST_CHECK struct sp_error *sp_run_recall(struct sp_run *run, const struct sp_source *first);
SP_MUST_CHECK struct sp_error *sp_run_describe(struct sp_run *run,
                                               const struct sp_run_record *description);
SP_MUST_CHECK struct sp_error *sp_run_store(struct sp_run *run);
SP_MUST_CHECK struct sp_error *sp_run_store_former_names(struct sp_run *run);

/* samples.c */
SP_MUST_CHECK struct sp_error *sp_run_declare_event(struct sp_run *run,
                                                    const struct sp_event_record *event);
SP_MUST_CHECK struct sp_error *sp_run_take_sample(struct sp_run *run,
                                                  const struct sp_record *record);

struct sp_measurement {
    const struct sp_thread *thread;
    uint64_t time_ns, weight;
    uint32_t cpu;
    int64_t region_id;
};

/* Stores a sample, as `analysis->last_sample_id`. */
SP_MUST_CHECK struct sp_error *sp_run_add_sample(struct sp_run *run, struct sp_tally *tally,
                                                 const struct sp_measurement *measurement,
                                                 struct sp_stack_finding stack);

/* activity.c: waits and regions. */
SP_MUST_CHECK struct sp_error *sp_activity_of(struct sp_run *run, struct sp_thread *thread,
                                              struct sp_activity **activity);
SP_MUST_CHECK struct sp_error *sp_run_take_activity(struct sp_run *run,
                                                    const struct sp_record *record);
/* The id of the thread's innermost open region, or SP_NULL. */
int64_t sp_run_open_region(const struct sp_run *run, const struct sp_thread *thread);
/* Counts every open wait up to the time. With `regions_too`, open regions end there as well. */
SP_MUST_CHECK struct sp_error *sp_run_interrupt_activity(struct sp_run *run, uint64_t time_ns,
                                                         bool regions_too);
SP_MUST_CHECK struct sp_error *sp_run_recall_region(struct sp_run *run, struct sp_thread *thread,
                                                    const struct sp_region_row *region);
SP_MUST_CHECK struct sp_error *sp_run_store_open_regions(struct sp_run *run);
void sp_run_free_activity(struct sp_run *run);

/* allocations.c */
SP_MUST_CHECK struct sp_error *
sp_run_allocate(struct sp_run *run, const struct sp_allocation_row *allocation, uint64_t time_ns);
SP_MUST_CHECK struct sp_error *sp_run_take_free(struct sp_run *run, const struct sp_record *record);
SP_MUST_CHECK struct sp_error *sp_run_store_live_allocations(struct sp_run *run);
void sp_run_free_allocations(struct sp_run *run);
