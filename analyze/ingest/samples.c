/* From a sample record to its row. */
#include "analyze/ingest/diagnose.h"

/* The positions of the values of `unwind` in schema/views.sql. */
enum unwind {
    COMPLETE,
    TRUNCATED,
    MISSING_BINARY,
    NO_UNWIND_INFO,
    BROKEN,
    UNKNOWN
};

static const uint8_t unwind_by_ending[SP_ENDING_COUNT] = {
    [SP_END_COMPLETE] = COMPLETE,
    [SP_END_STACK_SIZE] = TRUNCATED,
    [SP_END_UNTOUCHED_PAGE] = TRUNCATED,
    [SP_END_OTHER_STACK] = TRUNCATED,
    [SP_END_DEPTH_LIMIT] = TRUNCATED,
    [SP_END_MISSING_BINARY] = MISSING_BINARY,
    [SP_END_NO_UNWIND_INFO] = NO_UNWIND_INFO,
    [SP_END_BROKEN] = BROKEN,
    [SP_END_MAPPINGS_LOST] = BROKEN,
    [SP_END_UNSUPPORTED] = UNKNOWN,
    [SP_END_NO_REGISTERS] = UNKNOWN,
    [SP_END_UNKNOWN] = UNKNOWN,
};

struct sp_error *sp_run_declare_event(struct sp_run *run, const struct sp_event_record *event)
{
    if (event->id >= SP_MAX_EVENTS || run->events[event->id].declared)
        return NULL;
    run->events[event->id].declared = true;
    if (event->flags & SP_EVENT_WAIT_STACKS)
        return NULL;
    if (event->flags & SP_EVENT_USER_ONLY && strcmp(event->name, "cpu") == 0)
        SP_TRY(sp_diagnose_kernel_excluded(run));
    return sp_tally_of(&run->analysis->tallies, run->row.run_id, event->name, event->unit, 0,
                       &run->events[event->id].tally);
}

struct sp_error *sp_run_add_sample(struct sp_run *run, struct sp_tally *tally,
                                   const struct sp_thread *thread, uint64_t time_ns, uint32_t cpu,
                                   uint64_t weight, struct sp_stack_finding stack)
{
    SP_TRY(sp_tally_add(tally, stack, weight));
    if (stack.ending != SP_END_COMPLETE)
        SP_TRY(sp_diagnose_count_ending(run, stack));
    const struct sp_activity *activity =
        sp_map_pointer(&run->activity_by_thread, (uint64_t)thread->id);
    size_t open_regions = activity ? activity->regions.count : 0;
    const struct sp_sample_row row = {
        .sample_id = ++run->analysis->last_sample_id,
        .run_id = run->row.run_id,
        .event_id = tally->row.event_id,
        .time_ns = sp_run_time(run, time_ns),
        .thread_id = thread->id,
        .cpu = cpu == SP_UNKNOWN_CPU ? SP_NULL : cpu,
        .weight = (int64_t)weight,
        .stack_id = stack.stack_id,
        .outcome = 2 * unwind_by_ending[stack.ending] + stack.guessed,
        .region_id = open_regions ? activity->regions.items[open_regions - 1].region_id : SP_NULL,
    };
    return sp_store_add(run->analysis->store, SP_TABLE_SAMPLES, &row);
}

static struct sp_error *find_stack(struct sp_run *run, const struct sp_record *record,
                                   struct sp_process *process, struct sp_stack_finding *stack)
{
    struct sp_analysis *analysis = run->analysis;
    const struct sp_scene scene = {&analysis->sites, &run->tasks, process, record->time_ns};
    struct sp_walk *walk = &analysis->walk;
    SP_TRY(sp_unwind(&scene, &record->sample, walk));
    stack->guessed = walk->guessed;
    /* A kernel thread, or a task inside exec or exit, has no user frames to miss. */
    bool kernel_only = !walk->depth && walk->ending == SP_END_NO_REGISTERS &&
                       record->sample.kernel_chain_length > 1 && run->row.stack_size != SP_NULL;
    stack->ending = kernel_only ? SP_END_COMPLETE : walk->ending;
    return sp_locate_stack(&analysis->locator, &run->kernel, &record->sample, walk,
                           &stack->stack_id);
}

struct sp_error *sp_run_take_sample(struct sp_run *run, const struct sp_record *record)
{
    const struct sp_sample_record *sample = &record->sample;
    if (sample->event >= SP_MAX_EVENTS || !run->events[sample->event].declared)
        return sp_error_bad_data("a sample is of an event that the input does not describe");
    struct sp_tally *tally = run->events[sample->event].tally;
    struct sp_thread *thread;
    struct sp_stack_finding stack;
    SP_TRY(sp_tasks_thread(&run->tasks, record, &thread));
    if (run->replaying && tally)
        return NULL;
    SP_TRY(find_stack(run, record, thread->process, &stack));
    if (!tally) {
        struct sp_activity *activity;
        SP_TRY(sp_activity_of(run, thread, &activity));
        activity->has_next_stack = true;
        activity->next_stack = stack;
        return NULL;
    }
    SP_TRY(
        sp_run_add_sample(run, tally, thread, record->time_ns, sample->cpu, sample->weight, stack));
    if (!sample->heap_address)
        return NULL;
    const struct sp_allocation_row allocation = {run->analysis->last_sample_id, thread->process->id,
                                                 (int64_t)(sample->heap_address & INT64_MAX),
                                                 (int64_t)(sample->heap_size & INT64_MAX), SP_NULL};
    return sp_run_allocate(run, &allocation, record->time_ns);
}
