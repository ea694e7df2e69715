#include "analyze/ingest/waits.h"

struct waiter {
    const struct sp_thread *thread;
    bool has_next_stack;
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
}

static struct sp_error *waiter_of(struct sp_waits *waits, const struct sp_thread *thread,
                                  struct waiter **waiter)
{
    struct sp_map_entry *entry = sp_map_insert(&waits->by_thread, (uint64_t)thread->id);
    SP_TRY_ALLOC(entry);
    if (!entry->pointer)
        SP_TRY_ALLOC(entry->pointer = calloc(1, sizeof **waiter));
    *waiter = entry->pointer;
    (*waiter)->thread = thread;
    return NULL;
}

static struct sp_error *end_wait(struct sp_waits *waits, struct waiter *waiter, uint64_t end_ns)
{
    const struct sp_run_writer *writer = waits->writer;
    uint64_t start_ns = SP_MAX(waiter->start_ns, writer->origin_ns);
    bool counts = waiter->is_waiting && end_ns > start_ns;
    waiter->is_waiting = false;
    waiter->has_next_stack = false;
    if (!counts)
        return NULL;
    struct sp_batch_item item = {
        .kind = waiter->has_stack ? SP_ITEM_WAIT : SP_ITEM_BLIND_WAIT,
        .measurement = {.thread = waiter->thread,
                        .time_ns = sp_run_time(writer, start_ns),
                        .weight = end_ns - start_ns,
                        .cpu = waiter->cpu,
                        .region_id = sp_innermost_region(waits->regions, waiter->thread)}};
    const char *event = waiter->was_preempted ? "runnable" : "off-cpu";
    SP_TRY(sp_tally_of(writer->tallies, writer->run_id, event, "nanoseconds", 0,
                       &item.measurement.tally));
    return sp_write_measurement(writer, &item);
}

struct sp_error *sp_waits_take_stack(struct sp_waits *waits, struct sp_thread *thread)
{
    struct waiter *waiter;
    SP_TRY(waiter_of(waits, thread, &waiter));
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
    struct waiter *waiter;
    SP_TRY(waiter_of(waits, thread, &waiter));
    if (!(record->context_switch.flags & SP_SWITCH_OUT))
        return end_wait(waits, waiter,
                        record->time_ns - SP_MIN(waits->switch_cost_ns, record->time_ns));
    /* If it was waiting already, the end of that wait was lost, and its length is unknown. */
    *waiter = (struct waiter){.thread = thread,
                              .is_waiting = true,
                              .was_preempted = record->context_switch.flags & SP_SWITCH_PREEMPTED,
                              .has_stack = waiter->has_next_stack,
                              .start_ns = record->time_ns,
                              .cpu = record->context_switch.cpu};
    return NULL;
}

struct sp_error *sp_waits_end_thread(struct sp_waits *waits, const struct sp_thread *thread,
                                     uint64_t time_ns)
{
    SP_AUTO_FREE struct waiter *waiter = sp_map_pointer(&waits->by_thread, (uint64_t)thread->id);
    if (!waiter)
        return NULL;
    sp_map_remove(&waits->by_thread, (uint64_t)thread->id);
    return end_wait(waits, waiter, time_ns);
}

struct sp_error *sp_waits_interrupt(struct sp_waits *waits, uint64_t time_ns)
{
    SP_MAP_FOR_EACH (entry, &waits->by_thread) {
        struct waiter *waiter = entry->pointer;
        SP_TRY(end_wait(waits, waiter, SP_MIN(time_ns, waiter->thread->end_ns)));
    }
    /* The order of a map follows its history, and the next input must not depend on that. */
    sp_waits_free(waits);
    return NULL;
}
