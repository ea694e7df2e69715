#include "analyze/ingest/unsampled.h"

/* As shares of the CPU time: the least that is worth rows at all, and for any one cause. */
#define LEAST_SHARE 0.03
#define LEAST_SHARE_OF_A_CAUSE 0.01
/* Two clocks never agree to the last percent. */
#define LEAST_UNEXPLAINED_SHARE 0.05
/* A late timer misses all code alike, so it bends no share unless it is very late. */
#define LEAST_SHARE_OF_MISSED_TICKS 0.1
/* CPU time and waits are to add up to the time by the clock, within 2%. */
#define LEAST_SHARE_BESIDE_WAITS 0.015
#define LEAST_NS 4e6
/* Any thread ends within a period on each CPU that it has used. */
#define LEAST_PERIODS_OF_SHORT_TASKS 2
/* Less than this may be a start-up, in a recording that goes on to be healthy. */
#define LEAST_BEFORE_THE_END_NS 2.5e8
/* The count of a whole system goes in ticks of 10 ms. */
#define LEAST_UNEXPLAINED_NS 2e7
#define USUAL_PERIOD_NS 1e6
#define SHORTEST_PERIOD_NS 1e4
#define LARGEST_WEIGHT (UINT64_C(1) << 55)

enum {
    SPANS_BEFORE_SETTLING = 1 << 16,
    MOST_SPANS = 1 << 20,
    MOST_ROWS_OF_A_SPAN = 1024,
};

void sp_unsampled_free(struct sp_unsampled *unsampled)
{
    sp_vector_free(&unsampled->spans);
    sp_vector_free(&unsampled->remainders);
}

static double period_of(const struct sp_unsampled *unsampled)
{
    if (unsampled->period_ns <= 0)
        return USUAL_PERIOD_NS;
    return SP_MAX(unsampled->period_ns, SHORTEST_PERIOD_NS);
}

static double least_share(const struct sp_unsampled *unsampled, double usual)
{
    return unsampled->has_waits ? SP_MIN(usual, LEAST_SHARE_BESIDE_WAITS) : usual;
}

/* For each cause, how much of what is held back is to be stored. */
struct kept_time {
    double of_spans[SP_UNSAMPLED_CAUSE_COUNT];
    double of_remainders[SP_UNSAMPLED_CAUSE_COUNT];
};

static double time_of_cause(const struct sp_unsampled *unsampled, const struct kept_time *kept,
                            uint32_t cause)
{
    return unsampled->stored[cause] + kept->of_spans[cause] + kept->of_remainders[cause];
}

static double time_of_all_causes(const struct sp_unsampled *unsampled, const struct kept_time *kept)
{
    double sum = 0;
    for (uint32_t cause = 0; cause < SP_UNSAMPLED_CAUSE_COUNT; cause++)
        sum += time_of_cause(unsampled, kept, cause);
    return sum;
}

/* The count is the truth. A report of an exit is only an upper bound, and a timer also misses the
 * time that a virtual machine's host takes away. */
static void trim_to_the_count(double surplus, struct kept_time *kept)
{
    static const uint32_t doubtful[] = {SP_UNSAMPLED_EXIT, SP_UNSAMPLED_MISSED_TICKS,
                                        SP_UNSAMPLED_KERNEL};
    for (size_t i = 0; i < SP_COUNT_OF(doubtful); i++) {
        double cut = SP_MIN(surplus, kept->of_spans[doubtful[i]]);
        kept->of_spans[doubtful[i]] -= cut;
        surplus -= cut;
    }
}

static void explain_remainder(const struct sp_unsampled *unsampled, double remainder,
                              struct kept_time *kept)
{
    double period = period_of(unsampled);
    double lost = unsampled->lost_samples * period;
    lost -= time_of_cause(unsampled, kept, SP_UNSAMPLED_LOST);
    lost = SP_MIN(SP_MAX(lost, 0), remainder);
    kept->of_remainders[SP_UNSAMPLED_LOST] = lost;
    remainder -= lost;

    double all = unsampled->sampled + time_of_all_causes(unsampled, kept) + remainder;
    if (remainder < least_share(unsampled, LEAST_UNEXPLAINED_SHARE) * all ||
        remainder < LEAST_UNEXPLAINED_NS)
        return;
    bool few_threads = (double)unsampled->tasks->threads.count * period < remainder / 10;
    if (unsampled->user_only && few_threads)
        kept->of_remainders[SP_UNSAMPLED_KERNEL] = remainder;
    else
        kept->of_remainders[SP_UNSAMPLED_UNKNOWN] = remainder;
}

static void drop_noise(const struct sp_unsampled *unsampled, double least_ns,
                       struct kept_time *kept)
{
    double all = unsampled->sampled + time_of_all_causes(unsampled, kept);
    for (uint32_t cause = 0; cause < SP_UNSAMPLED_CAUSE_COUNT; cause++) {
        double least = cause == SP_UNSAMPLED_MISSED_TICKS ? LEAST_SHARE_OF_MISSED_TICKS
                                                          : LEAST_SHARE_OF_A_CAUSE;
        if (time_of_cause(unsampled, kept, cause) < least_share(unsampled, least) * all) {
            kept->of_spans[cause] = 0;
            kept->of_remainders[cause] = 0;
        }
    }
    if (time_of_cause(unsampled, kept, SP_UNSAMPLED_SHORT_TASKS) <
        LEAST_PERIODS_OF_SHORT_TASKS * period_of(unsampled))
        kept->of_spans[SP_UNSAMPLED_SHORT_TASKS] = 0;
    double missing = time_of_all_causes(unsampled, kept);
    if (missing < least_share(unsampled, LEAST_SHARE) * all || missing < least_ns)
        *kept = (struct kept_time){0};
}

/* What the exits took, and what remains, is known only from the last count. */
static struct kept_time judge(const struct sp_unsampled *unsampled, bool is_last)
{
    struct kept_time kept = {0};
    memcpy(kept.of_spans, unsampled->held, sizeof kept.of_spans);
    /* The count goes on during a pause, whose time is not wanted. */
    bool can_compare = unsampled->is_counted && !unsampled->was_paused;
    if (can_compare && unsampled->surplus > 0)
        trim_to_the_count(unsampled->surplus, &kept);
    else if (can_compare && is_last)
        explain_remainder(unsampled, -unsampled->surplus, &kept);
    if (!can_compare || !is_last)
        kept.of_spans[SP_UNSAMPLED_EXIT] = 0;
    drop_noise(unsampled, is_last ? LEAST_NS : LEAST_BEFORE_THE_END_NS, &kept);
    return kept;
}

/* The rows weigh about a period each, so that counting rows gives the same shares as summing. */
static struct sp_error *write_span(struct sp_unsampled *unsampled, struct sp_unsampled_span span)
{
    const struct sp_run_writer *writer = unsampled->writer;
    uint64_t weight = (uint64_t)span.weight;
    if (!weight)
        return NULL;
    unsampled->stored[span.cause] += span.weight;
    if (!span.thread)
        SP_TRY(sp_tasks_stand_in(unsampled->tasks, writer->origin_ns, span.end_ns, &span.thread));

    uint64_t end_ns = SP_MAX(SP_MIN(span.end_ns, span.thread->end_ns - 1), span.thread->start_ns);
    uint64_t start_ns = SP_MIN(SP_MAX(span.start_ns, span.thread->start_ns), end_ns);
    double periods = span.weight / period_of(unsampled) + 0.5;
    uint64_t rows = (uint64_t)SP_MAX(SP_MIN(periods, MOST_ROWS_OF_A_SPAN), 1);
    uint64_t step_ns = (end_ns - start_ns) / rows;
    for (uint64_t row = 0; row < rows; row++) {
        struct sp_batch_item item = {
            .kind = SP_ITEM_UNSAMPLED,
            .cause = span.cause,
            .measurement = {.tally = unsampled->tally,
                            .thread = span.thread,
                            .time_ns = sp_run_time(writer, start_ns + row * step_ns + step_ns / 2),
                            .cpu = SP_UNKNOWN_CPU,
                            .weight = weight / rows + (row ? 0 : weight % rows),
                            .region_id = span.region_id}};
        SP_TRY(sp_write_measurement(writer, &item));
    }
    return NULL;
}

/* Counts and samples are not taken at the same instant, so single intervals show more than is
 * missing in all. Each gets its share of that. */
static struct sp_error *write_remainders(struct sp_unsampled *unsampled, uint32_t cause,
                                         double weight)
{
    double sum = 0;
    SP_FOR_EACH (remainder, &unsampled->remainders)
        sum += remainder->weight;
    SP_FOR_EACH (remainder, &unsampled->remainders) {
        struct sp_unsampled_span span = *remainder;
        span.cause = cause;
        span.weight *= weight / sum;
        SP_TRY(write_span(unsampled, span));
    }
    return NULL;
}

/* The spans of the other causes stay held. */
static struct sp_error *write_spans(struct sp_unsampled *unsampled, const struct kept_time *kept)
{
    size_t still_held = 0;
    SP_FOR_EACH (held, &unsampled->spans) {
        struct sp_unsampled_span span = *held;
        if (kept->of_spans[span.cause] <= 0) {
            unsampled->spans.items[still_held++] = span;
            continue;
        }
        span.weight *= kept->of_spans[span.cause] / unsampled->held[span.cause];
        SP_TRY(write_span(unsampled, span));
    }
    unsampled->spans.count = still_held;
    for (uint32_t cause = 0; cause < SP_UNSAMPLED_CAUSE_COUNT; cause++) {
        if (kept->of_spans[cause] > 0) {
            unsampled->surplus -= unsampled->held[cause] - kept->of_spans[cause];
            unsampled->held[cause] = 0;
        }
    }
    return NULL;
}

struct sp_error *sp_unsampled_settle(struct sp_unsampled *unsampled)
{
    if (unsampled->tally) {
        struct kept_time kept = judge(unsampled, true);
        SP_TRY(write_spans(unsampled, &kept));
        for (uint32_t cause = 0; cause < SP_UNSAMPLED_CAUSE_COUNT; cause++) {
            if (kept.of_remainders[cause] > 0)
                SP_TRY(write_remainders(unsampled, cause, kept.of_remainders[cause]));
        }
    }
    /* If the input goes on, what follows is judged by itself. */
    unsampled->spans.count = 0;
    unsampled->remainders.count = 0;
    memset(unsampled->held, 0, sizeof unsampled->held);
    memset(unsampled->stored, 0, sizeof unsampled->stored);
    unsampled->sampled = 0;
    unsampled->surplus = 0;
    unsampled->lost_samples = 0;
    unsampled->is_counted = false;
    return NULL;
}

void sp_unsampled_note_gap(struct sp_unsampled *unsampled, const struct sp_gap_record *gap)
{
    if (gap->reason == SP_GAP_PAUSED)
        unsampled->was_paused = true;
    else
        unsampled->lost_samples += (double)gap->samples;
}

struct sp_error *sp_unsampled_take_report(struct sp_unsampled *unsampled,
                                          const struct sp_record *record)
{
    const struct sp_unsampled_record *report = &record->unsampled;
    struct sp_unsampled_span span = {.thread = sp_tasks_last_thread(unsampled->tasks, record),
                                     .region_id = SP_NULL,
                                     .start_ns = SP_MIN(report->start_ns, record->time_ns),
                                     .end_ns = record->time_ns,
                                     .weight = (double)SP_MIN(report->weight, LARGEST_WEIGHT),
                                     .cause = report->cause};
    if (span.cause >= SP_UNSAMPLED_CAUSE_COUNT)
        span.cause = SP_UNSAMPLED_UNKNOWN;
    struct sp_process *process = sp_map_pointer(&unsampled->tasks->process_by_pid, record->pid);
    if (span.thread)
        span.region_id = sp_innermost_region(unsampled->regions, span.thread);
    else if (record->pid && process)
        SP_TRY(sp_tasks_unknown_thread(unsampled->tasks, process, span.end_ns, &span.thread));
    SP_TRY(sp_vector_push(&unsampled->spans, span));
    unsampled->interval_covered += span.weight;
    unsampled->held[span.cause] += span.weight;
    return unsampled->spans.count < MOST_SPANS ? NULL : sp_unsampled_settle(unsampled);
}

struct sp_error *sp_unsampled_take_count(struct sp_unsampled *unsampled,
                                         const struct sp_record *record)
{
    uint64_t counted_ns = SP_MIN(record->cpu_time.total_ns, LARGEST_WEIGHT);
    double counted = (double)counted_ns - (double)unsampled->counted_ns;
    struct sp_unsampled_span remainder = {.region_id = SP_NULL,
                                          .start_ns =
                                              SP_MIN(unsampled->interval_start_ns, record->time_ns),
                                          .end_ns = record->time_ns,
                                          .weight = counted - unsampled->interval_covered};
    /* A second count for one moment is a better one of the whole input. What it adds belongs to no
     * one interval, and in the last it would look like a spike. */
    if (!unsampled->is_counted)
        unsampled->first_interval_start_ns = remainder.start_ns;
    else if (remainder.start_ns == remainder.end_ns)
        remainder.start_ns = unsampled->first_interval_start_ns;
    unsampled->counted_ns = counted_ns;
    unsampled->interval_start_ns = record->time_ns;
    unsampled->interval_covered = 0;
    unsampled->is_counted = true;
    unsampled->surplus -= remainder.weight;
    if (remainder.weight > 0)
        SP_TRY(sp_vector_push(&unsampled->remainders, remainder));
    if (unsampled->spans.count + unsampled->remainders.count >= SPANS_BEFORE_SETTLING)
        return sp_unsampled_settle(unsampled);
    if (!unsampled->tally)
        return NULL;
    struct kept_time kept = judge(unsampled, false);
    for (uint32_t cause = 0; cause < SP_UNSAMPLED_CAUSE_COUNT; cause++) {
        if (kept.of_spans[cause] > 0)
            return write_spans(unsampled, &kept);
    }
    return NULL;
}
