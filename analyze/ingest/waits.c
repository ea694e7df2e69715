#include "analyze/ingest/waits.h"

#include <assert.h>
#include <string.h>

#include "formats/base/clock.h"

/* A thread that is woken this long before it leaves its CPU was not about to. */
#define LONGEST_SWITCH_NS (10 * SP_NS_PER_MS)
/* Where waits are sampled, those of this length are too few to estimate, and all are kept. */
#define LONG_WAIT_NS (100 * SP_NS_PER_MS)

enum {
    LONGEST_PERIOD = 1 << 20
};

struct wakeup {
    bool has_come, has_stack;
    uint64_t time_ns;
    const struct sp_thread *waker; /* NULL for none */
};

/* A thread's waits since the last that was sampled. */
struct skipped_waits {
    uint64_t total_ns;
    uint64_t longest_ns, longest_start_ns;
};

struct sp_waiter {
    const struct sp_thread *thread;
    bool has_next_stack;
    uint64_t period;                 /* for how many waits the last stack stands */
    struct wakeup wakeup;            /* the last since it got a CPU */
    struct skipped_waits skipped[2]; /* by `was_preempted` */
    /* Of the wait that is open. */
    bool is_waiting, was_preempted, has_stack;
    uint64_t start_ns;
    uint32_t cpu;
};

void sp_waits_free(struct sp_waits *waits)
{
    SP_MAP_FOR_EACH (entry, &waits->by_thread)
        free(entry->pointer);
    sp_map_free(&waits->by_thread);
    waits->last_woken = NULL;
    memset(waits->shortfall_ns, 0, sizeof waits->shortfall_ns);
}

static struct sp_error *waiter_of(struct sp_waits *waits, const struct sp_thread *thread,
                                  struct sp_waiter **waiter)
{
    struct sp_map_entry *entry = sp_map_insert(&waits->by_thread, (uint64_t)thread->id);
    SP_TRY_ALLOC(entry);
    if (!entry->pointer)
        SP_TRY_ALLOC(entry->pointer = calloc(1, sizeof **waiter));
    *waiter = entry->pointer;
    (*waiter)->thread = thread;
    return NULL;
}

/* For how many waits this one stands: 0 if others stand for it. One that sp-rec states itself, at a
 * fork or an attach, has no CPU, and had no chance of being sampled. */
static uint64_t multiplier_of(const struct sp_waits *waits, const struct sp_waiter *waiter,
                              uint64_t length_ns)
{
    if (!waits->are_sampled || length_ns >= LONG_WAIT_NS || waiter->cpu == SP_UNKNOWN_CPU)
        return 1;
    return waiter->has_stack ? waiter->period : 0;
}

/* A wake-up from before the switch is believed only if its withdrawal cannot have been lost. */
static bool ends_wait(const struct sp_waits *waits, const struct sp_waiter *waiter,
                      const struct wakeup *wakeup)
{
    if (!wakeup->has_come || waiter->was_preempted)
        return false;
    if (wakeup->time_ns >= waiter->start_ns)
        return true;
    return waiter->start_ns - wakeup->time_ns < LONGEST_SWITCH_NS &&
           waits->last_gap_ns < wakeup->time_ns;
}

/* The committer adds what comes from the stacks. */
static struct sp_error *write_details(const struct sp_waits *waits, const struct sp_waiter *waiter,
                                      const struct wakeup *wakeup,
                                      const struct sp_measurement *measurement, uint64_t length_ns)
{
    struct sp_wait_row row = {.sample_id = measurement->sample_id,
                              .length_ns = SP_NULL,
                              .blocked_ns = SP_NULL,
                              .waker_thread_id = SP_NULL,
                              .waker_stack_id = SP_NULL};
    if (measurement->weight != length_ns)
        row.length_ns = (int64_t)length_ns;
    else if (waiter->was_preempted)
        return NULL;
    if (ends_wait(waits, waiter, wakeup)) {
        int64_t blocked_ns = sp_run_time(waits->writer, wakeup->time_ns) - measurement->time_ns;
        row.blocked_ns = (int64_t)SP_MIN((uint64_t)SP_MAX(blocked_ns, 0), length_ns);
        if (wakeup->waker)
            row.waker_thread_id = wakeup->waker->id;
        if (wakeup->has_stack)
            row.waker_stack_id = 0;
    }
    return sp_write_row(waits->writer, &row);
}

static struct sp_error *write_wait(const struct sp_waits *waits, struct sp_batch_item *item,
                                   bool was_preempted)
{
    const struct sp_run_writer *writer = waits->writer;
    const char *event = was_preempted ? "runnable" : "off-cpu";
    SP_TRY(sp_tally_of(writer->tallies, writer->run_id, event, "nanoseconds", 0,
                       &item->measurement.tally));
    return sp_write_measurement(writer, item);
}

static void note_short_wait(struct sp_waits *waits, struct sp_waiter *waiter, uint64_t start_ns,
                            uint64_t length_ns, uint64_t multiplier)
{
    int64_t *shortfall_ns = &waits->shortfall_ns[waiter->was_preempted];
    *shortfall_ns += (int64_t)length_ns * (1 - (int64_t)multiplier);
    *shortfall_ns = SP_MIN(SP_MAX(*shortfall_ns, INT64_MIN / 2), INT64_MAX / 2);
    struct skipped_waits *skipped = &waiter->skipped[waiter->was_preempted];
    if (multiplier) {
        *skipped = (struct skipped_waits){0};
        return;
    }
    skipped->total_ns += length_ns;
    if (length_ns > skipped->longest_ns) {
        skipped->longest_ns = length_ns;
        skipped->longest_start_ns = start_ns;
    }
}

/* A thread that ends before its next sample is due has waits that none stands for, and a short one
 * has no others. They get a row without a stack, as far as the whole falls short. */
static struct sp_error *write_skipped(struct sp_waits *waits, const struct sp_waiter *waiter,
                                      bool was_preempted)
{
    const struct skipped_waits *skipped = &waiter->skipped[was_preempted];
    int64_t *shortfall_ns = &waits->shortfall_ns[was_preempted];
    uint64_t weight = SP_MIN(skipped->total_ns, (uint64_t)SP_MAX(*shortfall_ns, 0));
    if (!weight)
        return NULL;
    *shortfall_ns -= (int64_t)weight;
    struct sp_batch_item item = {
        .kind = SP_ITEM_BLIND_WAIT,
        .measurement = {.thread = waiter->thread,
                        .time_ns = sp_run_time(waits->writer, skipped->longest_start_ns),
                        .weight = weight,
                        .cpu = SP_UNKNOWN_CPU}};
    SP_TRY(write_wait(waits, &item, was_preempted));
    return write_details(waits, waiter, &(struct wakeup){0}, &item.measurement,
                         SP_MIN(skipped->longest_ns, weight));
}

static struct sp_error *end_wait(struct sp_waits *waits, struct sp_waiter *waiter, uint64_t end_ns)
{
    const struct wakeup wakeup = waiter->wakeup;
    waiter->wakeup = (struct wakeup){0};
    if (waits->last_woken == waiter)
        waits->last_woken = NULL;
    const struct sp_run_writer *writer = waits->writer;
    uint64_t start_ns = SP_MAX(waiter->start_ns, writer->origin_ns);
    bool counts = waiter->is_waiting && end_ns > start_ns;
    waiter->is_waiting = false;
    waiter->has_next_stack = false;
    if (!counts)
        return NULL;
    uint64_t length_ns = end_ns - start_ns, multiplier = multiplier_of(waits, waiter, length_ns);
    if (multiplier != 1)
        note_short_wait(waits, waiter, start_ns, length_ns, multiplier);
    if (!multiplier)
        return NULL;
    struct sp_batch_item item = {
        .kind = waiter->has_stack ? SP_ITEM_WAIT : SP_ITEM_BLIND_WAIT,
        .measurement = {.thread = waiter->thread,
                        .time_ns = sp_run_time(writer, start_ns),
                        .weight = length_ns * multiplier,
                        .cpu = waiter->cpu,
                        .region_id = sp_innermost_region(waits->regions, waiter->thread)}};
    SP_TRY(write_wait(waits, &item, waiter->was_preempted));
    return write_details(waits, waiter, &wakeup, &item.measurement, length_ns);
}

static struct sp_error *end_waiter(struct sp_waits *waits, struct sp_waiter *waiter,
                                   uint64_t end_ns)
{
    SP_TRY(end_wait(waits, waiter, end_ns));
    SP_TRY(write_skipped(waits, waiter, false));
    return write_skipped(waits, waiter, true);
}

struct sp_error *sp_waits_take_stack(struct sp_waits *waits, struct sp_thread *thread,
                                     uint64_t weight)
{
    struct sp_waiter *waiter;
    SP_TRY(waiter_of(waits, thread, &waiter));
    waiter->period = SP_MIN(weight, LONGEST_PERIOD);
    waiter->has_next_stack = true;
    waiter->has_stack = false; /* a thread has one stack kept, and this replaces it */
    const struct sp_batch_item item = {
        .kind = SP_ITEM_WAIT_STACK, .process = thread->process, .measurement.thread = thread};
    return sp_batch_queue_add(waits->writer->queue, &item);
}

struct sp_error *sp_waits_take_switch(struct sp_waits *waits, struct sp_thread *thread,
                                      const struct sp_record *record)
{
    /* A thread leaves its CPU once more after its EXIT, and never comes back. */
    if (thread->end_ns != SP_STILL_RUNNING)
        return NULL;
    struct sp_waiter *waiter;
    SP_TRY(waiter_of(waits, thread, &waiter));
    if (!(record->context_switch.flags & SP_SWITCH_OUT))
        return end_wait(waits, waiter,
                        record->time_ns - SP_MIN(waits->switch_cost_ns, record->time_ns));
    /* If it was waiting already, the end of that wait was lost, and its length is unknown. */
    if (waiter->is_waiting) {
        waiter->wakeup = (struct wakeup){0};
        waits->last_woken = NULL;
    }
    waiter->is_waiting = true;
    waiter->was_preempted = record->context_switch.flags & SP_SWITCH_PREEMPTED;
    waiter->has_stack = waiter->has_next_stack;
    waiter->has_next_stack = false;
    waiter->start_ns = record->time_ns;
    waiter->cpu = record->context_switch.cpu;
    return NULL;
}

struct sp_error *sp_waits_take_wakeup(struct sp_waits *waits, const struct sp_thread *woken,
                                      const struct sp_thread *waker, const struct sp_record *record)
{
    waits->last_woken = NULL;
    if (!woken)
        return NULL;
    struct sp_waiter *waiter;
    SP_TRY(waiter_of(waits, woken, &waiter));
    waiter->wakeup = (struct wakeup){0};
    /* A thread that wakes itself is running. */
    if (record->wakeup.flags & SP_WAKEUP_WITHDRAWN || waker == woken)
        return NULL;
    waiter->wakeup = (struct wakeup){.has_come = true, .time_ns = record->time_ns, .waker = waker};
    if (waker)
        waits->last_woken = waiter;
    return NULL;
}

bool sp_waits_awaits_waker_stack(const struct sp_waits *waits, const struct sp_record *sample)
{
    if (!waits->last_woken)
        return false;
    const struct wakeup *wakeup = &waits->last_woken->wakeup;
    return wakeup->waker->tid == sample->tid && wakeup->time_ns == sample->time_ns;
}

struct sp_error *sp_waits_take_waker_stack(struct sp_waits *waits, struct sp_thread *waker)
{
    struct sp_waiter *waiter = SP_TAKE(waits->last_woken);
    assert(waiter);
    waiter->wakeup.has_stack = true;
    const struct sp_batch_item item = {.kind = SP_ITEM_WAKER_STACK,
                                       .process = waker->process,
                                       .measurement.thread = waiter->thread};
    return sp_batch_queue_add(waits->writer->queue, &item);
}

struct sp_error *sp_waits_end_thread(struct sp_waits *waits, const struct sp_thread *thread,
                                     uint64_t time_ns)
{
    SP_AUTO_FREE struct sp_waiter *waiter = sp_map_pointer(&waits->by_thread, (uint64_t)thread->id);
    if (!waiter)
        return NULL;
    sp_map_remove(&waits->by_thread, (uint64_t)thread->id);
    return end_waiter(waits, waiter, time_ns);
}

struct sp_error *sp_waits_interrupt(struct sp_waits *waits, uint64_t time_ns)
{
    SP_MAP_FOR_EACH (entry, &waits->by_thread) {
        struct sp_waiter *waiter = entry->pointer;
        SP_TRY(end_waiter(waits, waiter, SP_MIN(time_ns, waiter->thread->end_ns)));
    }
    /* The order of a map follows its history, and the next input must not depend on that. */
    sp_waits_free(waits);
    return NULL;
}
