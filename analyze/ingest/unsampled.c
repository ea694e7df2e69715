#include "analyze/ingest/run.h"

/* As shares of the CPU time: the least that is worth rows at all, and for any one cause. */
#define LEAST_SHARE 0.03
#define LEAST_SHARE_OF_A_CAUSE 0.01
/* Two clocks never agree to the last percent. */
#define LEAST_UNEXPLAINED_SHARE 0.05
/* A late timer misses all code alike, so it bends no share unless it is very late. */
#define LEAST_SHARE_OF_MISSED_TICKS 0.1
#define LEAST_PERIODS 4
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

static struct sp_error *take_report(struct sp_run *run, const struct sp_record *record)
{
    struct sp_unsampled *unsampled = &run->unsampled;
    const struct sp_unsampled_record *report = &record->unsampled;
    struct sp_unsampled_span span = {.thread = sp_tasks_last_thread(&run->tasks, record),
                                     .region_id = SP_NULL,
                                     .start_ns = SP_MIN(report->start_ns, record->time_ns),
                                     .end_ns = record->time_ns,
                                     .weight = (double)SP_MIN(report->weight, LARGEST_WEIGHT),
                                     .cause = report->cause};
    unsampled->interval_covered += span.weight;
    if (run->replaying)
        return NULL;
    if (span.cause >= SP_UNSAMPLED_CAUSE_COUNT)
        span.cause = SP_UNSAMPLED_UNKNOWN;
    struct sp_process *process = sp_map_pointer(&run->tasks.process_by_pid, record->pid);
    if (span.thread)
        span.region_id = sp_run_open_region(run, span.thread);
    else if (record->pid && process)
        SP_TRY(sp_tasks_unknown_thread(&run->tasks, process, span.end_ns, &span.thread));
    SP_TRY(sp_vector_push(&unsampled->spans, span));
    return unsampled->spans.count < MOST_SPANS ? NULL : sp_unsampled_settle(run);
}

static struct sp_error *take_count(struct sp_run *run, const struct sp_record *record)
{
    struct sp_unsampled *unsampled = &run->unsampled;
    uint64_t counted_ns = SP_MIN(record->cpu_time.total_ns, LARGEST_WEIGHT);
    double counted = (double)counted_ns - (double)unsampled->counted_ns;
    struct sp_unsampled_span remainder = {.region_id = SP_NULL,
                                          .start_ns =
                                              SP_MIN(unsampled->interval_start_ns, record->time_ns),
                                          .end_ns = record->time_ns,
                                          .weight = counted - unsampled->interval_covered};
    unsampled->counted_ns = counted_ns;
    unsampled->interval_start_ns = record->time_ns;
    unsampled->interval_covered = 0;
    if (run->replaying)
        return NULL;
    unsampled->is_counted = true;
    unsampled->surplus -= remainder.weight;
    if (remainder.weight > 0)
        SP_TRY(sp_vector_push(&unsampled->remainders, remainder));
    bool many_wait = unsampled->spans.count + unsampled->remainders.count >= SPANS_BEFORE_SETTLING;
    return many_wait ? sp_unsampled_settle(run) : NULL;
}

struct sp_error *sp_unsampled_take(struct sp_run *run, const struct sp_record *record)
{
    if (record->type == SP_RECORD_UNSAMPLED)
        return take_report(run, record);
    if (record->type == SP_RECORD_CPU_TIME)
        return take_count(run, record);
    if (record->gap.reason == SP_GAP_PAUSED)
        run->unsampled.was_paused = true;
    else if (!run->replaying)
        run->unsampled.lost_samples += (double)record->gap.samples;
    return NULL;
}

static double period_of(const struct sp_unsampled *unsampled)
{
    if (unsampled->period_ns <= 0)
        return USUAL_PERIOD_NS;
    return SP_MAX(unsampled->period_ns, SHORTEST_PERIOD_NS);
}

/* For each cause: the time that the spans report, and the time that is to be stored. */
struct verdict {
    double reported[SP_UNSAMPLED_CAUSE_COUNT];
    double kept[SP_UNSAMPLED_CAUSE_COUNT];
    double kept_of_remainders[SP_UNSAMPLED_CAUSE_COUNT];
};

/* The count is the truth. A report of an exit is only an upper bound, and a timer also misses the
 * time that a virtual machine's host takes away. */
static void trim_to_the_count(double surplus, struct verdict *verdict)
{
    static const uint32_t doubtful[] = {SP_UNSAMPLED_EXIT, SP_UNSAMPLED_MISSED_TICKS,
                                        SP_UNSAMPLED_KERNEL};
    for (size_t i = 0; i < SP_COUNT_OF(doubtful); i++) {
        double cut = SP_MIN(surplus, verdict->kept[doubtful[i]]);
        verdict->kept[doubtful[i]] -= cut;
        surplus -= cut;
    }
}

static void explain_remainder(const struct sp_run *run, double remainder, struct verdict *verdict)
{
    const struct sp_unsampled *unsampled = &run->unsampled;
    double period = period_of(unsampled);
    double lost = unsampled->lost_samples * period - verdict->reported[SP_UNSAMPLED_LOST];
    lost = SP_MIN(SP_MAX(lost, 0), remainder);
    verdict->kept_of_remainders[SP_UNSAMPLED_LOST] = lost;
    remainder -= lost;

    double all = unsampled->sampled + lost + remainder;
    for (uint32_t cause = 0; cause < SP_UNSAMPLED_CAUSE_COUNT; cause++)
        all += verdict->kept[cause];
    if (remainder < LEAST_UNEXPLAINED_SHARE * all || remainder < LEAST_UNEXPLAINED_NS)
        return;
    bool few_threads = (double)run->tasks.threads.count * period < remainder / 10;
    bool is_kernel = unsampled->user_only && few_threads;
    verdict->kept_of_remainders[is_kernel ? SP_UNSAMPLED_KERNEL : SP_UNSAMPLED_UNKNOWN] = remainder;
}

static void drop_cause(struct verdict *verdict, uint32_t cause)
{
    verdict->kept[cause] = 0;
    verdict->kept_of_remainders[cause] = 0;
}

static double sum_of_causes(const struct verdict *verdict)
{
    double sum = 0;
    for (uint32_t cause = 0; cause < SP_UNSAMPLED_CAUSE_COUNT; cause++)
        sum += verdict->kept[cause] + verdict->kept_of_remainders[cause];
    return sum;
}

static void drop_noise(const struct sp_unsampled *unsampled, struct verdict *verdict)
{
    double all = unsampled->sampled + sum_of_causes(verdict);
    for (uint32_t cause = 0; cause < SP_UNSAMPLED_CAUSE_COUNT; cause++) {
        double least = cause == SP_UNSAMPLED_MISSED_TICKS ? LEAST_SHARE_OF_MISSED_TICKS
                                                          : LEAST_SHARE_OF_A_CAUSE;
        if (verdict->kept[cause] + verdict->kept_of_remainders[cause] < least * all)
            drop_cause(verdict, cause);
    }
    double missing = sum_of_causes(verdict);
    if (missing < LEAST_SHARE * all || missing < LEAST_PERIODS * period_of(unsampled))
        *verdict = (struct verdict){0};
}

static struct verdict judge(const struct sp_run *run)
{
    const struct sp_unsampled *unsampled = &run->unsampled;
    struct verdict verdict = {0};
    SP_FOR_EACH (span, &unsampled->spans)
        verdict.reported[span->cause] += span->weight;
    memcpy(verdict.kept, verdict.reported, sizeof verdict.kept);
    /* The count goes on during a pause, whose time is not wanted. */
    if (!unsampled->is_counted || unsampled->was_paused)
        verdict.kept[SP_UNSAMPLED_EXIT] = 0;
    else if (unsampled->surplus > 0)
        trim_to_the_count(unsampled->surplus, &verdict);
    else
        explain_remainder(run, -unsampled->surplus, &verdict);
    drop_noise(unsampled, &verdict);
    return verdict;
}

/* The rows weigh about a period each, so that counting rows gives the same shares as summing. */
static struct sp_error *store_span(struct sp_run *run, struct sp_unsampled_span span)
{
    uint64_t weight = (uint64_t)span.weight;
    if (!weight)
        return NULL;
    if (!span.thread)
        SP_TRY(sp_tasks_stand_in(&run->tasks, run->origin_ns, span.end_ns, &span.thread));
    struct sp_stack_finding stack = {.ending = SP_END_UNSAMPLED};
    SP_TRY(sp_locate_unsampled(&run->analysis->locator, span.cause, &stack.stack_id));

    uint64_t end_ns = SP_MAX(SP_MIN(span.end_ns, span.thread->end_ns - 1), span.thread->start_ns);
    uint64_t start_ns = SP_MIN(SP_MAX(span.start_ns, span.thread->start_ns), end_ns);
    double periods = span.weight / period_of(&run->unsampled) + 0.5;
    uint64_t rows = (uint64_t)SP_MAX(SP_MIN(periods, MOST_ROWS_OF_A_SPAN), 1);
    uint64_t step_ns = (end_ns - start_ns) / rows;
    for (uint64_t row = 0; row < rows; row++) {
        const struct sp_measurement measurement = {
            .thread = span.thread,
            .time_ns = start_ns + row * step_ns + step_ns / 2,
            .cpu = SP_UNKNOWN_CPU,
            .weight = weight / rows + (row ? 0 : weight % rows),
            .region_id = span.region_id};
        SP_TRY(sp_run_add_sample(run, run->cpu_tally, &measurement, stack));
    }
    return NULL;
}

/* Counts and samples are not taken at the same instant, so single intervals show more than is
 * missing in all. Each gets its share of that. */
static struct sp_error *store_remainders(struct sp_run *run, uint32_t cause, double weight)
{
    double sum = 0;
    SP_FOR_EACH (remainder, &run->unsampled.remainders)
        sum += remainder->weight;
    SP_FOR_EACH (remainder, &run->unsampled.remainders) {
        struct sp_unsampled_span span = *remainder;
        span.cause = cause;
        span.weight *= weight / sum;
        SP_TRY(store_span(run, span));
    }
    return NULL;
}

static struct sp_error *store_verdict(struct sp_run *run, const struct verdict *verdict)
{
    SP_FOR_EACH (reported, &run->unsampled.spans) {
        struct sp_unsampled_span span = *reported;
        if (verdict->kept[span.cause] <= 0)
            continue;
        span.weight *= verdict->kept[span.cause] / verdict->reported[span.cause];
        SP_TRY(store_span(run, span));
    }
    for (uint32_t cause = 0; cause < SP_UNSAMPLED_CAUSE_COUNT; cause++)
        SP_TRY(store_remainders(run, cause, verdict->kept_of_remainders[cause]));
    return NULL;
}

struct sp_error *sp_unsampled_settle(struct sp_run *run)
{
    struct sp_unsampled *unsampled = &run->unsampled;
    if (run->cpu_tally) {
        struct verdict verdict = judge(run);
        SP_TRY(store_verdict(run, &verdict));
    }
    unsampled->spans.count = 0;
    unsampled->remainders.count = 0;
    unsampled->sampled = 0;
    unsampled->surplus = 0;
    unsampled->lost_samples = 0;
    unsampled->is_counted = false;
    return NULL;
}
