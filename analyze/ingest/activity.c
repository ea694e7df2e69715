/* What is open in each thread: a wait for a CPU or for something else, and the program's regions.
 */
#include "analyze/ingest/diagnose.h"

enum {
    MAX_REGION_DEPTH = 256,
    MAX_REGION_TEXT = 1024, /* of a name, and of the part of a path before it */
    MAX_OPEN_REGIONS = 1 << 17,
};

struct sp_error *sp_activity_of(struct sp_run *run, struct sp_thread *thread,
                                struct sp_activity **activity)
{
    struct sp_map_entry *entry = sp_map_insert(&run->activity_by_thread, (uint64_t)thread->id);
    SP_TRY_ALLOC(entry && (entry->pointer || (entry->pointer = calloc(1, sizeof **activity))));
    *activity = entry->pointer;
    (*activity)->thread = thread;
    return NULL;
}

static void destroy_activity(struct sp_activity *activity)
{
    if (!activity)
        return;
    SP_FOR_EACH (region, &activity->regions)
        free((char *)region->path);
    sp_vector_free(&activity->regions);
    free(activity);
}

void sp_run_free_activity(struct sp_run *run)
{
    SP_MAP_FOR_EACH (entry, &run->activity_by_thread)
        destroy_activity(entry->pointer);
    sp_map_free(&run->activity_by_thread);
    run->open_regions = 0;
}

int64_t sp_run_open_region(const struct sp_run *run, const struct sp_thread *thread)
{
    const struct sp_activity *activity =
        sp_map_pointer(&run->activity_by_thread, (uint64_t)thread->id);
    if (!activity || !activity->regions.count)
        return SP_NULL;
    return activity->regions.items[activity->regions.count - 1].region_id;
}

static struct sp_error *end_wait(struct sp_run *run, struct sp_activity *activity, uint64_t end_ns)
{
    uint64_t start_ns =
        SP_MAX(activity->wait_start_ns, SP_MAX(run->stored_until_ns, run->origin_ns));
    bool counts = activity->waiting && !run->replaying && end_ns > start_ns;
    activity->waiting = false;
    if (!counts)
        return NULL;
    struct sp_tally *tally;
    struct sp_stack_finding stack = activity->wait_stack;
    if (!stack.stack_id)
        SP_TRY(sp_locate_no_stack(&run->analysis->locator, &stack.stack_id));
    SP_TRY(sp_tally_of(&run->analysis->tallies, run->row.run_id,
                       activity->preempted ? "runnable" : "off-cpu", "nanoseconds", 0, &tally));
    const struct sp_measurement wait = {.thread = activity->thread,
                                        .time_ns = start_ns,
                                        .weight = end_ns - start_ns,
                                        .cpu = activity->wait_cpu,
                                        .region_id = sp_run_open_region(run, activity->thread)};
    return sp_run_add_sample(run, tally, &wait, stack);
}

static struct sp_error *take_switch(struct sp_run *run, struct sp_activity *activity,
                                    const struct sp_record *record)
{
    if (!(record->context_switch.flags & SP_SWITCH_OUT)) {
        activity->has_next_stack = false;
        return end_wait(run, activity,
                        record->time_ns - SP_MIN(run->switch_cost_ns, record->time_ns));
    }
    /* If it was waiting already, the end of that wait was lost, and its length is unknown. */
    activity->waiting = true;
    activity->preempted = record->context_switch.flags & SP_SWITCH_PREEMPTED;
    activity->wait_start_ns = record->time_ns;
    activity->wait_cpu = record->context_switch.cpu;
    activity->wait_stack = activity->has_next_stack
                               ? activity->next_stack
                               : (struct sp_stack_finding){.ending = SP_END_UNKNOWN};
    activity->has_next_stack = false;
    return NULL;
}

/* An open region's path and name are one allocation. */
static struct sp_error *open_region(struct sp_run *run, struct sp_activity *activity,
                                    struct sp_region_row region)
{
    if (++run->open_regions > MAX_OPEN_REGIONS)
        return sp_error_bad_data("more regions are open than the limit of %d", MAX_OPEN_REGIONS);
    size_t path_size = strlen(region.path) + 1, name_size = strlen(region.name) + 1;
    SP_AUTO_FREE char *texts = malloc(path_size + name_size);
    SP_TRY_ALLOC(texts);
    region.name = memcpy(texts + path_size, region.name, name_size);
    region.path = memcpy(texts, region.path, path_size);
    SP_TRY(sp_vector_push(&activity->regions, region));
    texts = NULL;
    return NULL;
}

static struct sp_error *begin_region(struct sp_run *run, struct sp_activity *activity,
                                     const struct sp_record *record)
{
    size_t depth = activity->regions.count;
    if (depth >= MAX_REGION_DEPTH) {
        activity->regions_too_deep++;
        return sp_diagnose_region(run, SP_REGION_TOO_DEEP, NULL);
    }
    const struct sp_region_row *parent = depth ? &activity->regions.items[depth - 1] : NULL;
    SP_AUTO_BUFFER struct sp_buffer path = {0};
    if (parent)
        sp_buffer_printf(&path, "%.*s/", MAX_REGION_TEXT, parent->path);
    size_t name_offset = path.size;
    sp_buffer_append(&path, record->region.name, strnlen(record->region.name, MAX_REGION_TEXT));
    const char *text = sp_buffer_string(&path);
    SP_TRY_ALLOC(text);
    return open_region(
        run, activity,
        (struct sp_region_row){.region_id = ++run->analysis->last_region_id,
                               .parent_region_id = parent ? parent->region_id : SP_NULL,
                               .run_id = run->row.run_id,
                               .thread_id = activity->thread->id,
                               .name = text + name_offset,
                               .path = text,
                               .depth = (int64_t)depth,
                               .start_ns = sp_run_time(run, record->time_ns),
                               .end_ns = SP_NULL});
}

static struct sp_error *close_region(struct sp_run *run, struct sp_activity *activity,
                                     uint64_t time_ns)
{
    struct sp_region_row *region = &activity->regions.items[--activity->regions.count];
    SP_AUTO_FREE char *texts = (char *)region->path;
    run->open_regions--;
    region->end_ns = SP_MAX(sp_run_time(run, time_ns), region->start_ns);
    return sp_store_add(run->analysis->store, SP_TABLE_REGIONS, region);
}

static struct sp_error *end_region(struct sp_run *run, struct sp_activity *activity,
                                   uint64_t time_ns)
{
    if (activity->regions_too_deep) {
        activity->regions_too_deep--;
        return NULL;
    }
    return activity->regions.count ? close_region(run, activity, time_ns)
                                   : sp_diagnose_region(run, SP_REGION_NOT_BEGUN, NULL);
}

/* The thread ends, or calls exec. */
static struct sp_error *end_activity(struct sp_run *run, struct sp_activity *activity,
                                     uint64_t time_ns)
{
    SP_TRY(end_wait(run, activity, time_ns));
    if (run->replaying)
        return NULL;
    while (activity->regions.count) {
        SP_TRY(sp_diagnose_region(run, SP_REGION_NOT_ENDED,
                                  activity->regions.items[activity->regions.count - 1].name));
        SP_TRY(close_region(run, activity, time_ns));
    }
    sp_map_remove(&run->activity_by_thread, (uint64_t)activity->thread->id);
    destroy_activity(activity);
    return NULL;
}

struct sp_error *sp_run_take_activity(struct sp_run *run, const struct sp_record *record)
{
    struct sp_thread *thread;
    struct sp_activity *activity;
    if (record->type == SP_RECORD_EXIT || record->type == SP_RECORD_EXEC) {
        thread = sp_map_pointer(&run->tasks.thread_by_tid, record->tid);
        activity = thread ? sp_map_pointer(&run->activity_by_thread, (uint64_t)thread->id) : NULL;
        return activity ? end_activity(run, activity, record->time_ns) : NULL;
    }
    /* Switches begin before an attach has read a process, or has read it again after a loss. The
     * reading states its waits. */
    if (record->type == SP_RECORD_SWITCH && !sp_tasks_knows_process(&run->tasks, record->pid))
        return NULL;
    SP_TRY(sp_tasks_thread(&run->tasks, record, &thread));
    /* A thread leaves its CPU once more after its EXIT, and never comes back. */
    if (thread->end_ns != SP_STILL_RUNNING && record->type == SP_RECORD_SWITCH)
        return NULL;
    SP_TRY(sp_activity_of(run, thread, &activity));
    if (record->type == SP_RECORD_SWITCH)
        return take_switch(run, activity, record);
    if (run->replaying)
        return NULL;
    return record->type == SP_RECORD_REGION_BEGIN ? begin_region(run, activity, record)
                                                  : end_region(run, activity, record->time_ns);
}

struct sp_error *sp_run_interrupt_activity(struct sp_run *run, uint64_t time_ns, bool regions_too)
{
    SP_MAP_FOR_EACH (entry, &run->activity_by_thread) {
        struct sp_activity *activity = entry->pointer;
        activity->has_next_stack = false;
        SP_TRY(end_wait(run, activity, SP_MIN(time_ns, activity->thread->end_ns)));
        while (regions_too && activity->regions.count && !run->replaying)
            SP_TRY(close_region(run, activity, time_ns));
    }
    return NULL;
}

struct sp_error *sp_run_recall_region(struct sp_run *run, struct sp_thread *thread,
                                      const struct sp_region_row *region)
{
    struct sp_activity *activity;
    SP_TRY(sp_activity_of(run, thread, &activity));
    return open_region(run, activity, *region);
}

struct sp_error *sp_run_store_open_regions(struct sp_run *run)
{
    SP_MAP_FOR_EACH (entry, &run->activity_by_thread) {
        const struct sp_activity *activity = entry->pointer;
        SP_FOR_EACH (region, &activity->regions)
            SP_TRY(sp_store_add(run->analysis->store, SP_TABLE_REGIONS, region));
    }
    return NULL;
}
