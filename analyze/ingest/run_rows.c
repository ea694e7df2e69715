/* The rows of a run and of its tasks: read back if the run is being extended, and written. */
#include <stdio.h>

#include "analyze/ingest/run.h"
#include "formats/base/clock.h"
#include "formats/base/text.h"

struct recall {
    struct sp_run *run;
    struct sp_map processes, threads; /* by id */
};

static void free_recall(struct recall *recall)
{
    sp_map_free(&recall->processes);
    sp_map_free(&recall->threads);
}

/* Empty text leaves the field as it is. */
static struct sp_error *keep(struct sp_run *run, const char **field, const char *text)
{
    if (text && *text)
        SP_TRY_ALLOC(*field = sp_arena_string(&run->storage, text));
    return NULL;
}

static uint64_t recorded_time(const struct sp_run *run, int64_t time_ns)
{
    return time_ns == SP_NULL ? SP_STILL_RUNNING : run->origin_ns + (uint64_t)time_ns;
}

static int64_t stored_end(const struct sp_run *run, uint64_t end_ns)
{
    return end_ns == SP_STILL_RUNNING ? SP_NULL : sp_run_time(run, end_ns);
}

static struct sp_error *recall_run(void *context, const void *row)
{
    struct sp_run *run = ((struct recall *)context)->run;
    const struct sp_run_row *stored = row;
    if (!stored->recording_id || strcmp(stored->recording_id, run->row.recording_id) != 0)
        return NULL;
    run->row.run_id = stored->run_id;
    run->row.stack_size = stored->stack_size;
    run->row.scrubbed = stored->scrubbed == 1;
    run->row.exit_status = stored->exit_status;
    SP_TRY(keep(run, &run->row.source, stored->source));
    SP_TRY(keep(run, &run->row.command, stored->command));
    SP_TRY(keep(run, &run->row.host, stored->host));
    SP_TRY(keep(run, &run->row.kernel, stored->kernel));
    SP_TRY(keep(run, &run->row.arch, stored->arch));
    return keep(run, &run->row.backend, stored->backend);
}

static struct sp_error *recall_segment(void *context, const void *row)
{
    return sp_vector_push(&((struct recall *)context)->run->segments,
                          *(const struct sp_segment_row *)row);
}

static struct sp_error *recall_event(void *context, const void *row)
{
    const struct sp_event_row *event = row;
    struct sp_tally *tally;
    if (!event->event || !event->unit)
        return sp_store_damage(SP_TABLE_EVENTS);
    return sp_tally_of(&((struct recall *)context)->run->analysis->tallies, event->run_id,
                       event->event, event->unit, event->event_id, &tally);
}

static struct sp_error *recall_process(void *context, const void *row)
{
    struct recall *recall = context;
    const struct sp_process_row *stored = row;
    const struct sp_process model = {
        .id = stored->process_id,
        .parent_id = stored->parent_process_id == SP_NULL ? 0 : stored->parent_process_id,
        .pid = (uint32_t)stored->pid,
        .name = stored->process,
        .command = stored->command,
        .start_ns = recorded_time(recall->run, stored->start_ns),
        .end_ns = recorded_time(recall->run, stored->end_ns)};
    struct sp_process *process;
    SP_TRY(sp_tasks_recall_process(&recall->run->tasks, &model, &process));
    return sp_map_set_pointer(&recall->processes, (uint64_t)model.id, process);
}

static struct sp_error *recall_thread(void *context, const void *row)
{
    struct recall *recall = context;
    const struct sp_thread_row *stored = row;
    const struct sp_thread model = {
        .id = stored->thread_id,
        .tid = (uint32_t)stored->tid,
        .process = sp_map_pointer(&recall->processes, (uint64_t)stored->process_id),
        .name = stored->thread,
        .start_ns = recorded_time(recall->run, stored->start_ns),
        .end_ns = recorded_time(recall->run, stored->end_ns)};
    struct sp_thread *thread;
    if (!model.process)
        return sp_store_damage(SP_TABLE_THREADS);
    SP_TRY(sp_tasks_recall_thread(&recall->run->tasks, &model, &thread));
    return sp_map_set_pointer(&recall->threads, (uint64_t)model.id, thread);
}

static struct sp_error *recall_region(void *context, const void *row)
{
    struct recall *recall = context;
    const struct sp_region_row *region = row;
    struct sp_thread *thread = sp_map_pointer(&recall->threads, (uint64_t)region->thread_id);
    return thread && region->name && region->path
               ? sp_run_recall_region(recall->run, thread, region)
               : sp_store_damage(SP_TABLE_REGIONS);
}

static struct sp_error *recall_allocation(void *context, const void *row)
{
    struct sp_run *run = ((struct recall *)context)->run;
    return sp_run_allocate(run, row, run->origin_ns);
}

static struct sp_error *start_row(struct sp_run *run, const struct sp_source *first)
{
    const struct sp_recording *recording = &first->recording;
    char text[64];
    run->row.stack_size = SP_NULL;
    run->row.exit_status = SP_NULL;
    run->row.arch = sp_arch_name(recording->arch);
    sp_format_hex(text, recording->id, sizeof recording->id);
    SP_TRY(keep(run, &run->row.recording_id, text));

    time_t seconds = (time_t)(recording->origin_unix_ns / SP_NS_PER_SECOND);
    struct tm parts;
    if (seconds && gmtime_r(&seconds, &parts)) {
        size_t length = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
        snprintf(text + length, sizeof text - length, ".%06uZ",
                 (unsigned)(recording->origin_unix_ns % SP_NS_PER_SECOND / 1000));
        SP_TRY(keep(run, &run->row.started_at, text));
    }
    return keep(run, &run->row.source, first->name);
}

struct sp_error *sp_run_recall(struct sp_run *run, const struct sp_source *first)
{
    struct sp_store *store = run->analysis->store;
    __attribute__((cleanup(free_recall))) struct recall recall = {.run = run};
    SP_TRY(start_row(run, first));
    SP_TRY(sp_store_recall(store, SP_TABLE_RUNS, 0, recall_run, &recall));
    int64_t id = run->row.run_id;
    if (!id) {
        run->row.run_id = ++run->analysis->last_run_id;
        return NULL;
    }
    SP_TRY(sp_store_recall(store, SP_TABLE_SEGMENTS, id, recall_segment, &recall));
    SP_TRY(sp_store_recall(store, SP_TABLE_EVENTS, id, recall_event, &recall));
    SP_TRY(sp_store_recall(store, SP_TABLE_PROCESSES, id, recall_process, &recall));
    SP_TRY(sp_store_recall(store, SP_TABLE_THREADS, id, recall_thread, &recall));
    SP_TRY(sp_store_recall(store, SP_TABLE_REGIONS, id, recall_region, &recall));
    return sp_store_recall(store, SP_TABLE_ALLOCATIONS, id, recall_allocation, &recall);
}

struct sp_error *sp_run_describe(struct sp_run *run, const struct sp_run_record *description)
{
    run->row.stack_size = sp_null_if_zero(description->stack_size);
    run->row.scrubbed = (description->flags & SP_RUN_SCRUBBED) != 0;
    SP_TRY(keep(run, &run->row.command, description->command));
    SP_TRY(keep(run, &run->row.host, description->host));
    SP_TRY(keep(run, &run->row.kernel, description->kernel));
    SP_TRY(keep(run, &run->row.arch, description->arch));
    run->kernel.release = run->row.kernel;
    return keep(run, &run->row.backend, description->backend);
}

struct sp_error *sp_run_store_former_names(struct sp_run *run)
{
    SP_FOR_EACH (former, &run->tasks.former_names) {
        const struct sp_former_thread_name_row row = {
            former->thread->id, sp_run_time(run, former->end_ns), former->name};
        SP_TRY(sp_store_add(run->analysis->store, SP_TABLE_FORMER_THREAD_NAMES, &row));
    }
    return NULL;
}

struct sp_error *sp_run_store(struct sp_run *run)
{
    struct sp_store *store = run->analysis->store;
    SP_FOR_EACH (entry, &run->tasks.processes) {
        const struct sp_process *process = *entry;
        const struct sp_process_row row = {process->id,
                                           run->row.run_id,
                                           process->pid,
                                           sp_null_if_zero(process->parent_id),
                                           process->name,
                                           process->command,
                                           sp_run_time(run, process->start_ns),
                                           stored_end(run, process->end_ns)};
        SP_TRY(sp_store_add(store, SP_TABLE_PROCESSES, &row));
    }
    SP_FOR_EACH (entry, &run->tasks.threads) {
        const struct sp_thread *thread = *entry;
        const struct sp_thread_row row = {thread->id,
                                          thread->process->id,
                                          thread->tid,
                                          thread->name,
                                          sp_run_time(run, thread->start_ns),
                                          stored_end(run, thread->end_ns)};
        SP_TRY(sp_store_add(store, SP_TABLE_THREADS, &row));
    }
    return sp_store_add(store, SP_TABLE_RUNS, &run->row);
}
