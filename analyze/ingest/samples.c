/* From a sample record to its row. */
#include "analyze/ingest/diagnose.h"

/* The positions of the values of `unwind` in schema/views.sql. */
enum unwind {
    COMPLETE,
    TRUNCATED,
    MISSING_BINARY,
    NO_UNWIND_INFO,
    BROKEN,
    UNKNOWN,
    UNSAMPLED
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
    [SP_END_SHED] = TRUNCATED,
    [SP_END_ATTACH] = TRUNCATED,
    [SP_END_UNSAMPLED] = UNSAMPLED,
};

struct sp_error *sp_run_declare_event(struct sp_run *run, const struct sp_event_record *event)
{
    if (event->id >= SP_MAX_EVENTS || run->events[event->id].declared)
        return NULL;
    run->events[event->id].declared = true;
    if (event->flags & SP_EVENT_WAIT_STACKS)
        return NULL;
    SP_TRY(sp_tally_of(&run->analysis->tallies, run->row.run_id, event->name, event->unit, 0,
                       &run->events[event->id].tally));
    if (strcmp(event->name, "cpu") != 0)
        return NULL;
    run->cpu_tally = run->events[event->id].tally;
    run->unsampled.user_only = event->flags & SP_EVENT_USER_ONLY;
    return run->unsampled.user_only ? sp_diagnose_kernel_excluded(run) : NULL;
}

struct sp_error *sp_run_add_sample(struct sp_run *run, struct sp_tally *tally,
                                   const struct sp_measurement *measurement,
                                   struct sp_stack_finding stack)
{
    SP_TRY(sp_tally_add(tally, stack, measurement->weight));
    if (stack.ending != SP_END_COMPLETE || stack.in_unnamed_generated_code)
        SP_TRY(sp_flaws_count(run, tally, measurement, stack));
    const struct sp_sample_row row = {
        .sample_id = ++run->analysis->last_sample_id,
        .run_id = run->row.run_id,
        .event_id = tally->row.event_id,
        .time_ns = sp_run_time(run, measurement->time_ns),
        .thread_id = measurement->thread->id,
        .cpu = measurement->cpu == SP_UNKNOWN_CPU ? SP_NULL : measurement->cpu,
        .weight = (int64_t)measurement->weight,
        .stack_id = stack.stack_id,
        .outcome = 2 * unwind_by_ending[stack.ending] + stack.guessed,
        .region_id = measurement->region_id,
    };
    return sp_store_add(run->analysis->store, SP_TABLE_SAMPLES, &row);
}

/* The kernel takes a little off any copy, to fit the record. A shed one is a quarter at most. */
static bool is_shed(const struct sp_run *run, const struct sp_sample_record *sample)
{
    return run->row.backend && strcmp(run->row.backend, "perf") == 0 &&
           (int64_t)sample->stack.size * 4 <= run->row.stack_size + 64;
}

static struct sp_error *find_stack(struct sp_run *run, const struct sp_record *record,
                                   struct sp_process *process, struct sp_stack_finding *stack)
{
    struct sp_analysis *analysis = run->analysis;
    const struct sp_scene scene = {&analysis->sites, &run->tasks, process, record->time_ns};
    struct sp_walk *walk = &analysis->walk;
    SP_TRY(sp_unwind(&scene, &record->sample, walk));
    stack->guessed = walk->guessed;
    const struct sp_site *leaf = walk->depth ? walk->sites[0] : NULL;
    stack->in_unnamed_generated_code =
        leaf && leaf->is_jit && !leaf->code && !(record->sample.flags & SP_SAMPLE_IN_KERNEL);
    /* A kernel thread, or a task inside exec or exit, has no user frames to miss. */
    bool kernel_only = !walk->depth && walk->ending == SP_END_NO_REGISTERS &&
                       record->sample.kernel_chain_length > 1 && run->row.stack_size != SP_NULL;
    stack->ending = kernel_only ? SP_END_COMPLETE : walk->ending;
    if (stack->ending == SP_END_STACK_SIZE && is_shed(run, &record->sample))
        stack->ending = SP_END_SHED;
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
    /* The switch that a wait's stack is for will be left out too. */
    if (!tally && !sp_tasks_knows_process(&run->tasks, record->pid))
        return NULL;
    SP_TRY(sp_tasks_thread(&run->tasks, record, &thread));
    if (tally && tally == run->cpu_tally)
        sp_unsampled_note_sample(&run->unsampled, sample->weight, run->replaying);
    if (run->replaying && tally)
        return NULL;
    SP_TRY(find_stack(run, record, thread->process, &stack));
    if (!tally) {
        struct sp_activity *activity;
        SP_TRY(sp_activity_of(run, thread, &activity));
        if (stack.ending == SP_END_BROKEN && __builtin_popcountll(sample->register_mask) == 2)
            stack.ending = SP_END_ATTACH;
        activity->has_next_stack = true;
        activity->next_stack = stack;
        return NULL;
    }
    const struct sp_measurement measurement = {.thread = thread,
                                               .time_ns = record->time_ns,
                                               .weight = sample->weight,
                                               .cpu = sample->cpu,
                                               .region_id = sp_run_open_region(run, thread)};
    SP_TRY(sp_run_add_sample(run, tally, &measurement, stack));
    if (!sample->heap_address)
        return NULL;
    const struct sp_allocation_row allocation = {run->analysis->last_sample_id, thread->process->id,
                                                 (int64_t)(sample->heap_address & INT64_MAX),
                                                 (int64_t)(sample->heap_size & INT64_MAX), SP_NULL};
    return sp_run_allocate(run, &allocation, record->time_ns);
}
