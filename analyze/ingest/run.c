#include "analyze/ingest/run.h"

#include "analyze/ingest/diagnose.h"

/* In records. Names are asked for early at first, since opening a module's DWARF is slow. */
enum {
    FIRST_DISPATCH = 16,
    DISPATCH_INTERVAL = 512
};

static void free_run(struct sp_run *run)
{
    sp_kernel_names_free(&run->kernel);
    sp_run_free_activity(run);
    sp_run_free_allocations(run);
    sp_unsampled_free(&run->unsampled);
    sp_tasks_free(&run->tasks);
    sp_vector_free(&run->segments);
    sp_flaws_free(&run->flaws);
    sp_arena_free(&run->storage);
}

struct attachment_sink {
    struct sp_sink sink;
    struct sp_run *run;
};

static struct sp_error *take_attachment(struct sp_sink *sink, const struct sp_record *record)
{
    struct sp_run *run = SP_CONTAINER_OF(sink, struct attachment_sink, sink)->run;
    return record->type == SP_RECORD_FILE
               ? sp_attachments_add(run->analysis->attachments, &record->file)
               : sp_kernel_add_symbol(&run->kernel, &record->kernel_symbol);
}

static struct sp_error *take_gap(struct sp_run *run, const struct sp_record *record)
{
    const struct sp_gap_record *gap = &record->gap;
    uint64_t start_ns = SP_MIN(gap->start_ns, record->time_ns);
    if (gap->flags & SP_GAP_STATE_LOST)
        sp_tasks_doubt_all(&run->tasks, start_ns, true);
    /* What ended the waits and regions may be among the records that are gone. */
    bool damaged = gap->reason == SP_GAP_DAMAGED;
    if (gap->flags & SP_GAP_STATE_LOST || (damaged && start_ns < record->time_ns))
        SP_TRY(sp_run_interrupt_activity(run, start_ns, damaged));
    run->segment.damaged |= damaged;
    SP_TRY(sp_unsampled_take(run, record));
    return run->replaying ? NULL : sp_diagnose_gap(run, record);
}

static struct sp_error *take_thread_name(struct sp_run *run, const struct sp_record *record)
{
    SP_TRY(sp_tasks_apply(&run->tasks, record));
    if (!run->replaying)
        SP_TRY(sp_run_store_former_names(run));
    run->tasks.former_names.count = 0;
    return NULL;
}

static struct sp_error *take_record(struct sp_run *run, const struct sp_record *record)
{
    run->latest_ns = SP_MAX(run->latest_ns, record->time_ns);
    switch (record->type) {
    case SP_RECORD_SAMPLE:
        return sp_run_take_sample(run, record);
    case SP_RECORD_SWITCH:
    case SP_RECORD_REGION_BEGIN:
    case SP_RECORD_REGION_END:
        return sp_run_take_activity(run, record);
    case SP_RECORD_EXIT:
    case SP_RECORD_EXEC:
        SP_TRY(sp_run_take_activity(run, record));
        return sp_tasks_apply(&run->tasks, record);
    case SP_RECORD_FREE:
        return run->replaying ? NULL : sp_run_take_free(run, record);
    case SP_RECORD_RUN:
        return sp_run_describe(run, &record->run);
    case SP_RECORD_LABEL:
        return sp_store_add(
            run->analysis->store, SP_TABLE_LABELS,
            &(struct sp_label_row){run->row.run_id, record->label.key, record->label.value});
    case SP_RECORD_EVENT:
        return sp_run_declare_event(run, &record->event);
    case SP_RECORD_GAP:
        return take_gap(run, record);
    case SP_RECORD_CPU_TIME:
        run->segment.cpu_time_ns = (int64_t)SP_MIN(record->cpu_time.total_ns, INT64_MAX >> 8);
        return sp_unsampled_take(run, record);
    case SP_RECORD_UNSAMPLED:
        return sp_unsampled_take(run, record);
    case SP_RECORD_SWITCH_COST:
        run->switch_cost_ns = record->switch_cost.cpu_ns;
        return NULL;
    case SP_RECORD_THREAD_NAME:
    case SP_RECORD_LIVE_THREAD:
        return take_thread_name(run, record);
    case SP_RECORD_EXIT_STATUS:
        run->row.exit_status = record->exit_status.status;
        return NULL;
    case SP_RECORD_NOTE:
        return run->replaying ? NULL : sp_diagnose(run, &record->note);
    case SP_RECORD_END:
        run->segment.ended = true;
        return NULL;
    case SP_RECORD_FILE:
        return sp_attachments_add(run->analysis->attachments, &record->file);
    default:
        return sp_tasks_apply(&run->tasks, record);
    }
}

static struct sp_error *read_records(struct sp_run *run, struct sp_source *source,
                                     const struct sp_segment_row *stored)
{
    struct sp_analysis *analysis = run->analysis;
    for (uint64_t count = 0, next_dispatch = FIRST_DISPATCH;; count++) {
        const struct sp_record *record;
        SP_TRY(source->operations->next(source, &record));
        run->replaying = stored && source->position <= (uint64_t)stored->position;
        if (!record)
            return NULL;
        struct sp_error *error = take_record(run, record);
        if (error)
            return error->kind == SP_ERROR_BAD_DATA ? sp_error_context(error, "%s", source->name)
                                                    : error;
        if (count < next_dispatch)
            continue;
        next_dispatch += SP_MIN(next_dispatch, DISPATCH_INTERVAL);
        SP_TRY(sp_name_pool_dispatch(analysis->locator.pool));
        if (analysis->progress)
            analysis->progress->report(analysis->progress,
                                       analysis->bytes_done + source->bytes_read,
                                       analysis->bytes_total);
    }
}

static struct sp_segment_row *stored_segment(struct sp_run *run, uint32_t number)
{
    SP_FOR_EACH (segment, &run->segments)
        if (segment->segment == number)
            return segment;
    return NULL;
}

static struct sp_error *set_aside_what_is_open(struct sp_run *run)
{
    SP_TRY(sp_run_store_open_regions(run));
    SP_TRY(sp_run_store_live_allocations(run));
    sp_run_free_activity(run);
    sp_run_free_allocations(run);
    return NULL;
}

static struct sp_error *read_segment(struct sp_run *run, struct sp_source *source, size_t *repeated)
{
    const struct sp_recording *recording = &source->recording;
    struct sp_segment_row *stored = stored_segment(run, recording->segment);
    if (stored && stored->ended) {
        ++*repeated;
        return NULL;
    }
    run->segment = (struct sp_segment_row){.run_id = run->row.run_id,
                                           .segment = recording->segment,
                                           .start_ns = sp_run_time(run, recording->start_ns),
                                           .cpu_time_ns = SP_NULL};
    run->latest_ns = recording->start_ns;
    run->stored_until_ns = stored ? run->origin_ns + (uint64_t)stored->end_ns : 0;
    /* With a later segment stored already, what is open cannot be joined to this one. */
    bool out_of_order = false;
    int64_t last_seen_ns = 0;
    SP_FOR_EACH (segment, &run->segments) {
        out_of_order |= segment->segment > recording->segment;
        last_seen_ns = SP_MAX(last_seen_ns, segment->end_ns);
    }
    if (out_of_order)
        SP_TRY(set_aside_what_is_open(run));
    memset(run->events, 0, sizeof run->events);
    run->cpu_tally = NULL;
    run->switch_cost_ns = 0;
    sp_unsampled_free(&run->unsampled);
    run->unsampled = (struct sp_unsampled){.interval_start_ns = recording->start_ns};
    sp_tasks_doubt_all(&run->tasks, recording->start_ns, false);
    uint64_t losses_at_start = run->tasks.losses;
    run->kernel.source = source;
    struct attachment_sink attachments = {{take_attachment}, run};
    if (source->operations->attachments)
        SP_TRY(source->operations->attachments(source, &attachments.sink));

    SP_TRY(read_records(run, source, stored));
    SP_TRY(sp_run_interrupt_activity(run, run->latest_ns, out_of_order));
    SP_TRY(sp_unsampled_settle(run));
    SP_TRY(sp_kernel_end_input(&run->kernel));
    if (run->replaying) {
        ++*repeated;
        return NULL;
    }
    if (out_of_order)
        sp_tasks_end_before_later(&run->tasks, run->latest_ns);
    else if (!run->segment.damaged)
        sp_tasks_end_unstated(&run->tasks, losses_at_start,
                              run->origin_ns + (uint64_t)last_seen_ns);
    run->segment.position = (int64_t)(source->position & INT64_MAX);
    run->segment.end_ns = sp_run_time(run, run->latest_ns);
    if (stored) {
        run->segment.damaged |= stored->damaged;
        *stored = run->segment;
    } else {
        SP_TRY(sp_vector_push(&run->segments, run->segment));
    }
    return sp_store_add(run->analysis->store, SP_TABLE_SEGMENTS, &run->segment);
}

struct sp_error *sp_run_ingest(struct sp_analysis *analysis, struct sp_source **sources,
                               size_t count, int64_t *run_id, size_t *repeated)
{
    __attribute__((cleanup(free_run))) struct sp_run run = {
        .analysis = analysis,
        .origin_ns = sources[0]->recording.origin_ns,
        .tasks = {.context = &analysis->task_context, .arch = sources[0]->recording.arch},
        .kernel = {.catalog = &analysis->catalog, .threaded = analysis->threaded},
    };
    SP_TRY(sp_run_recall(&run, sources[0]));
    *run_id = run.kernel.run_id = run.row.run_id;
    for (size_t i = 0; i < count; i++) {
        SP_TRY(read_segment(&run, sources[i], repeated));
        analysis->bytes_done += sources[i]->size;
        sp_source_destroy(SP_TAKE(sources[i]));
    }
    SP_TRY(set_aside_what_is_open(&run));
    sp_tallies_end_run(&analysis->tallies);
    SP_TRY(sp_flaws_report(&run));
    return sp_run_store(&run);
}
