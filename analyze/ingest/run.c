#include "analyze/ingest/run.h"

#include <stdio.h>

#include "analyze/ingest/allocations.h"
#include "analyze/ingest/task_rows.h"
#include "analyze/ingest/unsampled.h"
#include "analyze/ingest/waits.h"
#include "formats/base/clock.h"
#include "formats/base/text.h"

struct declared_event {
    struct sp_tally *tally; /* NULL for the stacks of waits and wakers */
    bool is_declared, is_cpu, is_of_wakers;
};

/* The segment that is being read. */
struct open_segment {
    bool is_open, goes_on;
    struct sp_segment_row row;
    uint64_t latest_ns;
    bool precedes_stored; /* a later one is stored already */
    uint64_t losses_at_start;
    struct declared_event events[SP_MAX_EVENTS];
};

struct sp_run {
    const struct sp_run_context *context;
    struct sp_run_writer writer;
    struct sp_run_row row;
    struct sp_arena texts;
    int64_t last_segment, last_seen_ns; /* of those that are stored; the first is -1 for none */

    struct sp_tasks tasks;
    struct sp_stored_tasks stored_tasks;
    struct sp_open_regions regions;
    struct sp_waits waits;
    struct sp_live_allocations allocations;
    struct sp_unsampled unsampled;
    struct open_segment segment;
    bool has_numa_balancing;
};

void sp_run_destroy(struct sp_run *run)
{
    if (!run)
        return;
    sp_unsampled_free(&run->unsampled);
    sp_allocations_free(&run->allocations);
    sp_waits_free(&run->waits);
    sp_regions_free(&run->regions);
    sp_stored_tasks_free(&run->stored_tasks);
    sp_tasks_free(&run->tasks);
    sp_arena_free(&run->texts);
    free(run);
}
SP_DEFINE_AUTO(struct sp_run, sp_run_destroy)

/* Empty text leaves the field as it is. */
static struct sp_error *keep(struct sp_run *run, const char **field, const char *text)
{
    if (text && *text)
        SP_TRY_ALLOC(*field = sp_arena_string(&run->texts, text));
    return NULL;
}

static struct sp_error *start_row(struct sp_run *run, const struct sp_recording *recording,
                                  const char *source_name)
{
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
    return keep(run, &run->row.source, source_name);
}

static struct sp_error *restore_row(void *context, const void *row)
{
    struct sp_run *run = context;
    const struct sp_run_row *stored = row;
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

static void note_stored_segment(struct sp_run *run, const struct sp_segment_row *segment)
{
    run->last_segment = SP_MAX(run->last_segment, segment->segment);
    run->last_seen_ns = SP_MAX(run->last_seen_ns, segment->end_ns);
}

static struct sp_error *restore_segment(void *run, const void *row)
{
    note_stored_segment(run, row);
    return NULL;
}

static struct sp_error *restore_event(void *context, const void *row)
{
    const struct sp_run *run = context;
    const struct sp_event_row *event = row;
    struct sp_tally *tally;
    if (!event->event || !event->unit)
        return sp_store_damage(SP_TABLE_EVENTS);
    return sp_tally_of(run->writer.tallies, event->run_id, event->event, event->unit,
                       event->event_id, &tally);
}

static struct sp_error *restore_region(void *context, const void *row)
{
    struct sp_run *run = context;
    const struct sp_region_row *region = row;
    if (!region->name || !region->path)
        return sp_store_damage(SP_TABLE_REGIONS);
    return sp_regions_restore(&run->regions, region);
}

static struct sp_error *restore_allocation(void *context, const void *row)
{
    struct sp_run *run = context;
    return sp_allocations_add(&run->allocations, row, run->writer.origin_ns, true);
}

static struct sp_error *restore(struct sp_run *run, struct sp_store *store)
{
    const struct sp_sql_parameters id = {.first = run->row.run_id};
    SP_TRY(
        sp_store_select(store, SP_TABLE_SEGMENTS, "WHERE run_id = ?1", id, restore_segment, run));
    SP_TRY(sp_store_select(store, SP_TABLE_EVENTS, "WHERE run_id = ?1", id, restore_event, run));
    run->stored_tasks = (struct sp_stored_tasks){
        .tasks = &run->tasks, .store = store, .writer = &run->writer, .end_ns = run->last_seen_ns};
    SP_TRY(sp_stored_tasks_read_open(&run->stored_tasks));
    SP_TRY(sp_store_select(store, SP_TABLE_REGIONS,
                           "WHERE run_id = ?1 AND end_ns IS NULL ORDER BY depth", id,
                           restore_region, run));
    return sp_store_select(store, SP_TABLE_ALLOCATIONS,
                           "WHERE freed_ns IS NULL AND process_id IN (SELECT process_id"
                           " FROM _processes WHERE run_id = ?1 AND end_ns IS NULL)"
                           " ORDER BY +sample_id",
                           id, restore_allocation, run);
}

struct sp_error *sp_run_create(struct sp_run_context *context, const struct sp_recording *recording,
                               const char *source_name, struct sp_run **run)
{
    SP_AUTO(sp_run_destroy) struct sp_run *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->writer = (struct sp_run_writer){.origin_ns = recording->origin_ns,
                                         .queue = context->queue,
                                         .tallies = context->tallies,
                                         .last_ids = &context->last_ids};
    new->context = context;
    new->last_segment = -1;
    new->tasks = (struct sp_tasks){.context = &context->tasks, .arch = recording->arch};
    new->regions.writer = &new->writer;
    new->waits = (struct sp_waits){.writer = &new->writer, .regions = &new->regions};
    new->allocations.writer = &new->writer;

    SP_TRY(start_row(new, recording, source_name));
    if (!context->separates_inputs)
        SP_TRY(sp_store_select(context->store, SP_TABLE_RUNS, "WHERE recording_id = ?3",
                               (struct sp_sql_parameters){.text = new->row.recording_id},
                               restore_row, new));
    bool is_stored = new->row.run_id != 0;
    if (!is_stored)
        new->row.run_id = ++context->last_ids.run;
    new->writer.run_id = new->row.run_id;
    if (is_stored)
        SP_TRY(restore(new, context->store));
    *run = SP_TAKE(new);
    return NULL;
}

const struct sp_run_row *sp_run_row_of(const struct sp_run *run)
{
    return &run->row;
}

static void set_copy_policy(const struct sp_run *run)
{
    const char *backend = run->row.backend ? run->row.backend : "";
    const struct sp_copy_policy policy = {.stack_size = run->row.stack_size,
                                          .may_shed = strcmp(backend, "perf") == 0,
                                          .is_perf_data = strcmp(backend, "perf.data") == 0,
                                          .has_numa_balancing = run->has_numa_balancing,
                                          .keeps_interpreter = run->context->keeps_interpreter};
    sp_batch_queue_set_policy(run->writer.queue, policy);
}

static struct sp_error *describe(struct sp_run *run, const struct sp_run_record *description)
{
    run->row.stack_size = sp_null_if_zero(description->stack_size);
    run->row.scrubbed = (description->flags & SP_RUN_SCRUBBED) != 0;
    run->has_numa_balancing = description->flags & SP_RUN_NUMA_BALANCING;
    SP_TRY(keep(run, &run->row.command, description->command));
    SP_TRY(keep(run, &run->row.host, description->host));
    SP_TRY(keep(run, &run->row.kernel, description->kernel));
    SP_TRY(keep(run, &run->row.arch, description->arch));
    SP_TRY(keep(run, &run->row.backend, description->backend));
    set_copy_policy(run);
    return NULL;
}

static struct sp_error *declare_event(struct sp_run *run, const struct sp_event_record *record)
{
    if (record->id >= SP_MAX_EVENTS || run->segment.events[record->id].is_declared)
        return NULL;
    struct declared_event *event = &run->segment.events[record->id];
    event->is_declared = true;
    event->is_of_wakers = record->flags & SP_EVENT_WAKER_STACKS;
    if (record->flags & SP_EVENT_SOME_WAITS)
        run->waits.are_sampled = true;
    if (record->flags & (SP_EVENT_WAIT_STACKS | SP_EVENT_WAKER_STACKS))
        return NULL;
    SP_TRY(sp_tally_of(run->writer.tallies, run->row.run_id, record->name, record->unit, 0,
                       &event->tally));
    event->is_cpu = strcmp(record->name, "cpu") == 0;
    if (!event->is_cpu)
        return NULL;
    run->unsampled.tally = event->tally;
    run->unsampled.user_only = record->flags & SP_EVENT_USER_ONLY;
    if (!run->unsampled.user_only)
        return NULL;
    const struct sp_note_record note = {SP_SEVERITY_INFO, "kernel_excluded", "",
                                        "Time in the kernel was not sampled. Record as root, or "
                                        "with kernel.perf_event_paranoid at 1, to see it.",
                                        0};
    return sp_write_note(&run->writer, &note);
}

static struct sp_error *take_sample(struct sp_run *run, const struct sp_record *record)
{
    const struct sp_sample_record *sample = &record->sample;
    if (sample->event >= SP_MAX_EVENTS || !run->segment.events[sample->event].is_declared)
        return sp_error_bad_data("a sample is of an event that the input does not describe");
    const struct declared_event *event = &run->segment.events[sample->event];
    if (event->is_of_wakers && !sp_waits_awaits_waker_stack(&run->waits, record))
        return sp_batch_queue_add_sample(run->writer.queue, NULL, record);
    /* The switch that a wait's stack is for will be left out too. */
    if (!event->tally && !sp_tasks_knows_process(&run->tasks, record->pid))
        return sp_batch_queue_add_sample(run->writer.queue, NULL, record);

    struct sp_thread *thread;
    struct sp_process_snapshot *snapshot;
    SP_TRY(sp_tasks_thread(&run->tasks, record, &thread));
    SP_TRY(sp_tasks_snapshot(&run->tasks, thread->process, &snapshot));
    SP_TRY(sp_batch_queue_add_sample(run->writer.queue, snapshot, record));
    if (event->is_of_wakers)
        return sp_waits_take_waker_stack(&run->waits, thread);
    if (!event->tally)
        return sp_waits_take_stack(&run->waits, thread, sample->weight);
    if (event->is_cpu)
        sp_unsampled_note_sample(&run->unsampled, sample->weight);

    struct sp_batch_item item = {
        .kind = SP_ITEM_SAMPLE,
        .process = thread->process,
        .measurement = {.tally = event->tally,
                        .thread = thread,
                        .time_ns = sp_run_time(&run->writer, record->time_ns),
                        .weight = sample->weight,
                        .cpu = sample->cpu,
                        .region_id = sp_innermost_region(&run->regions, thread)}};
    SP_TRY(sp_write_measurement(&run->writer, &item));
    if (!sample->heap_address)
        return NULL;
    const struct sp_allocation_row allocation = {.sample_id = item.measurement.sample_id,
                                                 .process_id = thread->process->id,
                                                 .address =
                                                     (int64_t)(sample->heap_address & INT64_MAX),
                                                 .size = (int64_t)(sample->heap_size & INT64_MAX),
                                                 .freed_ns = SP_NULL};
    return sp_allocations_add(&run->allocations, &allocation, record->time_ns, false);
}

static struct sp_error *take_named_sample(struct sp_run *run, const struct sp_record *record)
{
    const struct sp_named_sample_record *sample = &record->named_sample;
    if (sample->event >= SP_MAX_EVENTS || !run->segment.events[sample->event].tally)
        return sp_error_bad_data("a sample is of an event that the input does not describe");
    struct sp_thread *thread;
    SP_TRY(sp_tasks_thread(&run->tasks, record, &thread));
    struct sp_batch_item item = {
        .kind = SP_ITEM_NAMED_SAMPLE,
        .measurement = {.tally = run->segment.events[sample->event].tally,
                        .thread = thread,
                        .time_ns = sp_run_time(&run->writer, record->time_ns),
                        .weight = sample->weight,
                        .cpu = SP_UNKNOWN_CPU,
                        .region_id = SP_NULL}};
    if (sample->flags & SP_NAMED_SAMPLE_IN_REGION)
        item.measurement.region_id = sp_innermost_region(&run->regions, thread);
    SP_TRY(sp_named_frame_table_stack(run->context->named_frames, sample,
                                      sp_batch_queue_arena(run->writer.queue), &item.stated_stack));
    return sp_write_measurement(&run->writer, &item);
}

/* A switch, a region's mark or a free. */
static struct sp_error *take_activity(struct sp_run *run, const struct sp_record *record)
{
    /* Switches begin before an attach has read a process, or has read it again after a loss. The
     * reading states its waits. */
    if (record->type == SP_RECORD_SWITCH && !sp_tasks_knows_process(&run->tasks, record->pid))
        return NULL;
    struct sp_thread *thread;
    SP_TRY(sp_tasks_thread(&run->tasks, record, &thread));
    if (record->type == SP_RECORD_SWITCH)
        return sp_waits_take_switch(&run->waits, thread, record);
    if (record->type == SP_RECORD_FREE)
        return sp_allocations_take_free(&run->allocations, thread->process, record);
    return sp_regions_take_mark(&run->regions, thread, record);
}

/* NULL unless the thread is known for sure. */
static const struct sp_thread *running_thread(const struct sp_run *run, uint32_t pid, uint32_t tid)
{
    const struct sp_thread *thread =
        sp_tasks_last_thread(&run->tasks, &(struct sp_record){.pid = pid, .tid = tid});
    if (!thread || thread->end_ns != SP_STILL_RUNNING || !sp_tasks_knows_process(&run->tasks, pid))
        return NULL;
    return thread;
}

static struct sp_error *take_wakeup(struct sp_run *run, const struct sp_record *record)
{
    const struct sp_wakeup_record *wakeup = &record->wakeup;
    return sp_waits_take_wakeup(&run->waits, running_thread(run, record->pid, record->tid),
                                running_thread(run, wakeup->waker_pid, wakeup->waker_tid), record);
}

static struct sp_error *take_task_record(struct sp_run *run, const struct sp_record *record)
{
    const struct sp_thread *thread = sp_map_pointer(&run->tasks.thread_by_tid, record->tid);
    if (thread && (record->type == SP_RECORD_EXIT || record->type == SP_RECORD_EXEC)) {
        SP_TRY(sp_waits_end_thread(&run->waits, thread, record->time_ns));
        SP_TRY(sp_regions_end_thread(&run->regions, thread, record->time_ns));
    }
    SP_TRY(sp_stored_tasks_read_for(&run->stored_tasks, record));
    SP_TRY(sp_tasks_apply(&run->tasks, record));
    return sp_tasks_write_former_names(&run->tasks, &run->writer);
}

static struct sp_error *take_label(struct sp_run *run, const struct sp_label_record *label)
{
    const struct sp_label_row row = {run->row.run_id, label->key, label->value};
    return sp_write_row(&run->writer, &row);
}

static struct sp_error *take_gap(struct sp_run *run, const struct sp_record *record)
{
    const struct sp_gap_record *gap = &record->gap;
    uint64_t start_ns = SP_MIN(gap->start_ns, record->time_ns);
    bool lost_state = gap->flags & SP_GAP_STATE_LOST;
    bool is_damage = gap->reason == SP_GAP_DAMAGED;
    if (lost_state)
        sp_tasks_doubt_all(&run->tasks, start_ns, true);
    /* What ended the waits and regions may be among the records that are gone. */
    if (lost_state || (is_damage && start_ns < record->time_ns)) {
        SP_TRY(sp_waits_interrupt(&run->waits, start_ns));
        if (is_damage)
            SP_TRY(sp_regions_interrupt(&run->regions, start_ns));
    }
    sp_waits_note_gap(&run->waits, record->time_ns);
    if (is_damage)
        run->segment.row.damaged = true;
    sp_unsampled_note_gap(&run->unsampled, gap);
    return sp_write_gap(&run->writer, record);
}

struct sp_error *sp_run_take(struct sp_run *run, const struct sp_record *record)
{
    struct open_segment *segment = &run->segment;
    segment->latest_ns = SP_MAX(segment->latest_ns, record->time_ns);
    switch (record->type) {
    case SP_RECORD_SAMPLE:
        return take_sample(run, record);
    case SP_RECORD_SWITCH:
        run->unsampled.has_waits = true;
        return take_activity(run, record);
    case SP_RECORD_REGION_BEGIN:
    case SP_RECORD_REGION_END:
    case SP_RECORD_FREE:
        return take_activity(run, record);
    case SP_RECORD_WAKEUP:
        return take_wakeup(run, record);
    case SP_RECORD_RUN:
        return describe(run, &record->run);
    case SP_RECORD_LABEL:
        return take_label(run, &record->label);
    case SP_RECORD_EVENT:
        return declare_event(run, &record->event);
    case SP_RECORD_GAP:
        return take_gap(run, record);
    case SP_RECORD_NOTE:
        return sp_write_note(&run->writer, &record->note);
    case SP_RECORD_CPU_TIME:
        segment->row.cpu_time_ns = (int64_t)SP_MIN(record->cpu_time.total_ns, INT64_MAX >> 8);
        return sp_unsampled_take_count(&run->unsampled, record);
    case SP_RECORD_UNSAMPLED:
        return sp_unsampled_take_report(&run->unsampled, record);
    case SP_RECORD_SWITCH_COST:
        run->waits.switch_cost_ns = record->switch_cost.cpu_ns;
        return NULL;
    case SP_RECORD_EXIT_STATUS:
        run->row.exit_status = record->exit_status.status;
        return NULL;
    case SP_RECORD_PYTHON_CODE:
        return sp_python_code_table_add(run->context->python_codes, &record->python_code);
    case SP_RECORD_NAMED_FRAME:
        return sp_named_frame_table_add(run->context->named_frames, &record->named_frame);
    case SP_RECORD_NAMED_SAMPLE:
        return take_named_sample(run, record);
    case SP_RECORD_ROTATION:
        segment->goes_on = true;
        return NULL;
    case SP_RECORD_END:
        segment->row.ended = true;
        return NULL;
    default:
        return take_task_record(run, record);
    }
}

void sp_run_reload_jit(struct sp_run *run, const char *file_name)
{
    sp_tasks_reload_jit(&run->tasks, file_name);
}

static struct sp_error *write_what_is_open(struct sp_run *run)
{
    SP_TRY(sp_regions_write_open(&run->regions));
    return sp_allocations_write_live(&run->allocations);
}

struct sp_error *sp_run_begin_segment(struct sp_run *run, const struct sp_recording *recording)
{
    run->segment =
        (struct open_segment){.is_open = true,
                              .row = {.run_id = run->row.run_id,
                                      .segment = recording->segment,
                                      .start_ns = sp_run_time(&run->writer, recording->start_ns),
                                      .cpu_time_ns = SP_NULL},
                              .latest_ns = recording->start_ns,
                              .precedes_stored = run->last_segment > (int64_t)recording->segment};
    /* What is open belongs to the later segment then, and cannot be joined to this one. */
    if (run->segment.precedes_stored) {
        SP_TRY(sp_stored_tasks_read_rest(&run->stored_tasks));
        SP_TRY(write_what_is_open(run));
        sp_regions_free(&run->regions);
        sp_allocations_free(&run->allocations);
    }
    run->waits.switch_cost_ns = 0;
    run->waits.are_sampled = false;
    sp_unsampled_free(&run->unsampled);
    run->unsampled = (struct sp_unsampled){.writer = &run->writer,
                                           .tasks = &run->tasks,
                                           .regions = &run->regions,
                                           .interval_start_ns = recording->start_ns};
    sp_tasks_doubt_all(&run->tasks, recording->start_ns, false);
    run->segment.losses_at_start = run->tasks.losses;
    set_copy_policy(run);
    return NULL;
}

static struct sp_error *write_segment(struct sp_run *run, uint64_t position)
{
    struct sp_segment_row *row = &run->segment.row;
    row->position = (int64_t)(position & INT64_MAX);
    row->end_ns = sp_run_time(&run->writer, run->segment.latest_ns);
    return sp_write_row(&run->writer, row);
}

struct sp_error *sp_run_end_segment(struct sp_run *run, uint64_t position,
                                    uint64_t malformed_samples)
{
    struct open_segment *segment = &run->segment;
    uint64_t end_ns = segment->latest_ns;
    if (malformed_samples) {
        const struct sp_record damage = {.type = SP_RECORD_GAP,
                                         .time_ns = end_ns,
                                         .gap = {SP_GAP_DAMAGED, 0, end_ns, malformed_samples}};
        SP_TRY(take_gap(run, &damage));
    }
    SP_TRY(sp_waits_interrupt(&run->waits, end_ns));
    SP_TRY(sp_unsampled_settle(&run->unsampled));
    if (segment->precedes_stored) {
        SP_TRY(sp_regions_interrupt(&run->regions, end_ns));
        SP_TRY(sp_tasks_end_before_later(&run->tasks, end_ns));
        SP_TRY(sp_tasks_write_former_names(&run->tasks, &run->writer));
    } else if (!segment->row.damaged) {
        sp_tasks_end_unstated(&run->tasks, segment->losses_at_start,
                              run->writer.origin_ns + (uint64_t)run->last_seen_ns);
    }
    segment->is_open = false;
    SP_TRY(write_segment(run, position));
    note_stored_segment(run, &segment->row);
    return NULL;
}

bool sp_run_segment_is_whole(const struct sp_run *run)
{
    return run->segment.row.ended;
}

bool sp_run_goes_on(const struct sp_run *run)
{
    return run->segment.goes_on;
}

struct sp_error *sp_run_write_state(struct sp_run *run, uint64_t position)
{
    if (run->segment.is_open)
        SP_TRY(write_segment(run, position));
    SP_TRY(write_what_is_open(run));
    SP_TRY(sp_tasks_write_rows(&run->tasks, &run->writer));
    return sp_write_row(&run->writer, &run->row);
}
