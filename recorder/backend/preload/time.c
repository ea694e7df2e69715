/* Divides the CPU time that the kernel has counted between samples and UNSAMPLED records.
 *
 * Every sample and exit comes with its thread's CPU clock. What the clock has gained is owed to the
 * profile. The kernel looks at CPU timers only on its tick, so a sample pays off one tick, or one
 * period if that is longer, and never more than is owed. A thread that often sleeps meets ticks at
 * random, so a little may stay owed for later samples. The rest is unsampled.
 *
 * Only the first sample after a sleep may stand for earlier bursts of work. On a busy machine it is
 * the tick that ends a thread's turn, so a long burst meets more ticks than it has lasted. */
#include "formats/base/clock.h"
#include "recorder/backend/preload/translator.h"

enum {
    MOST_OWED_SAMPLES = 4
};

/* Clocks come from the recorded programs, and sums of them must not overflow. */
#define LARGEST_GAIN_NS (UINT64_C(1) << 48)

uint64_t sp_fair_weight(const struct sp_agent_options *options)
{
    return SP_MAX(options->timer_period_ns, options->tick_ns);
}

static uint64_t gain(uint64_t from_ns, uint64_t to_ns)
{
    if (to_ns > from_ns)
        return SP_MIN(to_ns - from_ns, LARGEST_GAIN_NS);
    return 0;
}

static struct sp_error *add_unsampled(struct sp_translator *translator, uint32_t pid, uint32_t tid,
                                      struct sp_unsampled_record unsampled)
{
    if (!unsampled.weight || !translator->options.timer_period_ns)
        return NULL;
    struct sp_record *record = sp_translator_add(translator, SP_RECORD_UNSAMPLED, pid, tid);
    SP_TRY_ALLOC(record);
    /* The time before a task's first message began before that message. */
    if (record->time_ns > unsampled.weight)
        unsampled.start_ns = SP_MIN(unsampled.start_ns, record->time_ns - unsampled.weight);
    record->unsampled = unsampled;
    return NULL;
}

static void count(struct sp_seen_process *process, uint64_t time_ns)
{
    process->counted_ns += time_ns;
    process->cpu_time_ns = SP_MAX(process->cpu_time_ns, process->counted_ns);
}

static enum sp_unsampled_cause cause_of(const struct sp_translator *translator,
                                        const struct sp_seen_process *process,
                                        const struct sp_seen_thread *thread)
{
    if (process->has_no_timers || thread->has_no_timer || thread->is_blocked)
        return SP_UNSAMPLED_NO_TIMER;
    if (translator->lost_ns > thread->read_ns)
        return SP_UNSAMPLED_LOST;
    return SP_UNSAMPLED_BETWEEN_TICKS;
}

/* Returns the span since the last reading, with what the clock has gained in it. */
static struct sp_unsampled_record read_clock(const struct sp_translator *translator,
                                             struct sp_seen_process *process,
                                             struct sp_seen_thread *thread, uint64_t clock_ns)
{
    struct sp_unsampled_record span = {cause_of(translator, process, thread), thread->read_ns,
                                       gain(thread->clock_ns, clock_ns)};
    thread->clock_ns += span.weight;
    thread->owed_ns += span.weight;
    thread->read_ns = translator->now_ns;
    if (span.cause == SP_UNSAMPLED_BETWEEN_TICKS && !translator->is_paused)
        thread->timed_ns += span.weight;
    count(process, span.weight);
    return span;
}

/* Gives up on all that the thread owes beyond `kept_ns`. */
static struct sp_error *write_off(struct sp_translator *translator,
                                  const struct sp_seen_process *process,
                                  struct sp_seen_thread *thread, struct sp_unsampled_record span,
                                  uint64_t kept_ns)
{
    span.weight = thread->owed_ns - SP_MIN(kept_ns, thread->owed_ns);
    thread->owed_ns -= span.weight;
    thread->earlier_ns -= SP_MIN(thread->earlier_ns, span.weight);
    return add_unsampled(translator, process->pid, thread->tid, span);
}

/* Ticks that fall at random give a count of samples with the variance of its own size. One that is
 * off by four deviations, and by half, is no chance. */
static bool is_in_step(const struct sp_translator *translator, const struct sp_seen_thread *thread)
{
    double seen = (double)thread->samples;
    double due = (double)thread->timed_ns / (double)sp_fair_weight(&translator->options);
    return (seen - due) * (seen - due) > 16 * SP_MAX(seen, due) &&
           (seen < due / 2 || seen > due * 1.5);
}

static struct sp_error *check_step(struct sp_translator *translator,
                                   struct sp_seen_process *process,
                                   const struct sp_seen_thread *thread)
{
    if (!is_in_step(translator, thread))
        return NULL;
    process->is_explained = true;
    return sp_warn_with_perf(translator, "in_step_with_tick", thread->name,
                             "this thread runs in step with the kernel's tick, so the signal "
                             "backend sees some parts of its work and never others");
}

static struct sp_error *write_off_excess(struct sp_translator *translator,
                                         struct sp_seen_process *process,
                                         struct sp_seen_thread *thread,
                                         struct sp_unsampled_record span)
{
    uint64_t kept_ns = MOST_OWED_SAMPLES * sp_fair_weight(&translator->options);
    if (span.cause != SP_UNSAMPLED_BETWEEN_TICKS || translator->is_paused)
        kept_ns = 0;
    return write_off(translator, process, thread, span, kept_ns);
}

struct sp_error *sp_weigh_sample(struct sp_translator *translator, struct sp_seen_process *process,
                                 struct sp_seen_thread *thread,
                                 const struct sp_sample_message *sample, uint64_t *weight)
{
    struct sp_unsampled_record span = read_clock(translator, process, thread, sample->amount);
    bool has_slept = !(sample->flags & SP_THREAD_STAYED_AWAKE);
    uint64_t payable_ns = has_slept ? thread->owed_ns : thread->owed_ns - thread->earlier_ns;
    *weight = SP_MIN(payable_ns, sp_fair_weight(&translator->options));
    thread->owed_ns -= *weight;
    if (has_slept)
        thread->earlier_ns = thread->owed_ns;
    thread->samples++;
    thread->is_blocked = false;
    process->sampled_ns += *weight;
    return write_off_excess(translator, process, thread, span);
}

struct sp_error *sp_settle_thread(struct sp_translator *translator, struct sp_seen_process *process,
                                  struct sp_seen_thread *thread, uint64_t clock_ns)
{
    if (!translator->options.timer_period_ns)
        return NULL;
    struct sp_unsampled_record tail = read_clock(translator, process, thread, clock_ns);
    struct sp_unsampled_record earlier = {tail.cause, thread->settled_ns, 0};
    SP_TRY(write_off(translator, process, thread, earlier, tail.weight));
    if (tail.cause == SP_UNSAMPLED_BETWEEN_TICKS &&
        tail.weight < 2 * sp_fair_weight(&translator->options))
        tail.cause = SP_UNSAMPLED_SHORT_TASKS;
    thread->settled_ns = translator->now_ns;
    return write_off(translator, process, thread, tail, 0);
}

struct sp_error *sp_close_thread(struct sp_translator *translator, struct sp_seen_process *process,
                                 struct sp_seen_thread *thread)
{
    if (!translator->options.timer_period_ns)
        return NULL;
    SP_TRY(sp_settle_thread(translator, process, thread, 0));
    return check_step(translator, process, thread);
}

struct sp_error *sp_settle_process(struct sp_translator *translator,
                                   struct sp_seen_process *process, uint32_t tid, uint64_t clock_ns,
                                   enum sp_unsampled_cause cause)
{
    struct sp_unsampled_record rest = {cause, process->settled_ns,
                                       gain(process->counted_ns, clock_ns)};
    count(process, rest.weight);
    process->settled_ns = translator->now_ns;
    process->has_ended_threads = false;
    return add_unsampled(translator, process->pid, tid, rest);
}

static struct sp_error *pass_over_earlier_time(struct sp_translator *translator,
                                               struct sp_seen_process *process,
                                               const struct sp_value_message *message)
{
    if (message->header.kind == SP_MESSAGE_PROCESS_SO_FAR) {
        process->has_had_agent = true;
        process->loaded_cpu_time_ns = message->value;
        translator->earlier_cpu_time_ns += message->value;
        count(process, message->value);
        return NULL;
    }
    struct sp_seen_thread *thread = sp_seen_thread(translator, process, message->header.tid);
    SP_TRY_ALLOC(thread);
    thread->clock_ns = message->value;
    return NULL;
}

struct sp_error *sp_translate_clock(struct sp_translator *translator,
                                    struct sp_seen_process *process,
                                    const struct sp_value_message *message)
{
    uint32_t kind = message->header.kind;
    if (kind == SP_MESSAGE_PROCESS_SO_FAR || kind == SP_MESSAGE_THREAD_SO_FAR)
        return pass_over_earlier_time(translator, process, message);
    if (!translator->options.timer_period_ns || !process->threads.count)
        return NULL;
    if (kind == SP_MESSAGE_TIMERS_STOPPED) {
        process->has_no_timers = true;
        return NULL;
    }
    /* During an exec, it is not known whose time this is. */
    if (process->expected.path && kind != SP_MESSAGE_CLOCK)
        return NULL;
    if (kind == SP_MESSAGE_PROCESS_READING)
        return sp_settle_process(translator, process, 0, message->value,
                                 process->has_ended_threads ? SP_UNSAMPLED_SHORT_TASKS
                                                            : SP_UNSAMPLED_NO_TIMER);
    struct sp_seen_thread *thread = sp_map_pointer(&process->threads, message->header.tid);
    if (!thread && process->is_unseen)
        SP_TRY(sp_add_unseen_thread(translator, process, message->header.tid, &thread));
    if (!thread)
        return NULL;
    if (kind == SP_MESSAGE_NO_TIMER) {
        thread->has_no_timer = true;
        return NULL;
    }
    if (kind == SP_MESSAGE_CLOCK)
        return sp_settle_thread(translator, process, thread, message->value);
    thread->is_blocked = kind == SP_MESSAGE_BLOCKED_READING;
    return write_off_excess(translator, process, thread,
                            read_clock(translator, process, thread, message->value));
}
