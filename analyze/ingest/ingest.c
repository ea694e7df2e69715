#include "analyze/ingest/ingest.h"

#include <assert.h>
#include <sched.h>

#include "analyze/ingest/callgrind_files.h"
#include "analyze/ingest/diagnose.h"
#include "analyze/ingest/run.h"

struct sp_ingest {
    struct sp_store *store;
    struct sp_catalog catalog;
    struct sp_attachments *attachments;
    struct sp_binaries binaries;
    struct sp_site_table *sites;
    struct sp_planner *planner; /* or NULL */
    struct sp_namer *namer;
    struct sp_tallies tallies;
    struct sp_committer committer;
    struct sp_run_context context;
    bool is_threaded, has_unstored_rows;
    SP_VECTOR(int64_t) unassessed_runs;

    struct sp_run *run;
    uint8_t recording_id[SP_RECORDING_ID_SIZE];
    struct sp_kernel_frames kernel;
    int64_t last_kernel_serial;

    struct sp_source *source;            /* NULL between inputs */
    const struct sp_record *held_record; /* the first of a block that the last feed left, or NULL */
    struct sp_sink attachment_sink;
    struct sp_callgrind_files callgrind_files;
    bool is_retractable, has_been_fed;
    struct sp_input_status status;

    struct sp_progress *progress;
    uint64_t bytes_done, bytes_total;
    struct sp_locator locator;
};

unsigned sp_ingest_jobs(const struct sp_ingest_options *options)
{
    if (options->jobs)
        return options->jobs;
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        return (unsigned)CPU_COUNT(&cpus);
    return (unsigned)SP_MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

void sp_ingest_destroy(struct sp_ingest *ingest)
{
    if (!ingest)
        return;
    sp_batch_queue_destroy(ingest->context.queue);
    sp_kernel_frames_free(&ingest->kernel);
    sp_callgrind_files_free(&ingest->callgrind_files);
    sp_run_destroy(ingest->run);
    sp_committer_free(&ingest->committer);
    sp_locator_free(&ingest->locator);
    sp_namer_destroy(ingest->namer);
    sp_planner_destroy(ingest->planner);
    sp_site_table_destroy(ingest->sites);
    sp_binaries_free(&ingest->binaries);
    sp_attachments_destroy(ingest->attachments);
    sp_tallies_free(&ingest->tallies);
    sp_catalog_free(&ingest->catalog);
    sp_vector_free(&ingest->unassessed_runs);
    free(ingest);
}

static struct sp_error *read_last_ids(struct sp_ingest *ingest)
{
    struct sp_store *store = ingest->store;
    struct sp_run_context *context = &ingest->context;
    SP_TRY(sp_store_last_id(store, SP_TABLE_RUNS, &context->last_ids.run));
    SP_TRY(sp_store_last_id(store, SP_TABLE_SAMPLES, &context->last_ids.sample));
    SP_TRY(sp_store_last_id(store, SP_TABLE_REGIONS, &context->last_ids.region));
    SP_TRY(sp_store_last_id(store, SP_TABLE_FRAMES, &ingest->last_kernel_serial));
    SP_TRY(sp_store_last_id(store, SP_TABLE_EVENTS, &ingest->tallies.last_event_id));
    SP_TRY(sp_store_last_id(store, SP_TABLE_PROCESSES, &context->tasks.last_process_id));
    return sp_store_last_id(store, SP_TABLE_THREADS, &context->tasks.last_thread_id);
}

struct sp_error *sp_ingest_create(const struct sp_ingest_options *options, struct sp_store *store,
                                  uint64_t bytes_total, struct sp_ingest **ingest)
{
    SP_AUTO(sp_ingest_destroy) struct sp_ingest *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    unsigned jobs = sp_ingest_jobs(options);
    new->store = store;
    new->catalog.store = store;
    new->is_threaded = jobs > 1;
    new->progress = options->progress;
    new->bytes_total = bytes_total;

    SP_TRY(sp_attachments_create(&new->attachments));
    new->binaries.search = options->search;
    new->binaries.search.attachments = new->attachments;
    SP_TRY(sp_site_table_create(&new->binaries, &new->sites));
    if (options->values)
        SP_TRY(sp_planner_create(options->values, &new->planner));
    SP_TRY(sp_namer_create(jobs - 1, &new->catalog, &new->namer));
    new->locator.catalog = &new->catalog;
    new->locator.namer = new->namer;
    new->locator.sites = new->sites;
    new->locator.kernel = &new->kernel;
    new->committer = (struct sp_committer){
        .store = store, .locator = &new->locator, .sites = new->sites, .arguments.store = store};
    new->context = (struct sp_run_context){
        .store = store, .tallies = &new->tallies, .tasks.binaries = &new->binaries};
    new->context.python_codes = &new->locator.python_codes;
    new->context.named_frames = &new->locator.named_frames;
    new->context.separates_inputs = options->separates_inputs;
    new->context.keeps_interpreter = options->keeps_interpreter;
    SP_TRY(sp_batch_queue_create(new->is_threaded ? jobs : 0, new->sites, new->planner,
                                 &new->committer, &new->context.queue));
    SP_TRY(read_last_ids(new));
    SP_TRY(sp_catalog_open(&new->catalog));
    *ingest = SP_TAKE(new);
    return NULL;
}

static struct sp_ingest *ingest_of(struct sp_sink *sink)
{
    return SP_CONTAINER_OF(sink, struct sp_ingest, attachment_sink);
}

/* No batch is being unwound when attachments are taken, so the modules stand still. */
static void note_late_file(struct sp_ingest *ingest, const struct sp_file_record *piece)
{
    if (sp_file_grows(piece->role)) {
        if (ingest->locator.jit_module_id)
            ingest->status.has_late_names = true;
    } else if (piece->offset + piece->data.size >= piece->total_size &&
               sp_binaries_could_use(&ingest->binaries, piece)) {
        ingest->status.has_late_binary = true;
    }
}

static struct sp_error *take_binary(struct sp_sink *sink, const struct sp_record *record)
{
    if (record->type != SP_RECORD_FILE || sp_file_grows(record->file.role))
        return NULL;
    note_late_file(ingest_of(sink), &record->file);
    return sp_attachments_add(ingest_of(sink)->attachments, &record->file);
}

struct sp_error *sp_ingest_take_binaries(struct sp_ingest *ingest, struct sp_source *source)
{
    ingest->attachment_sink.take = take_binary;
    return sp_source_attachments(source, false, &ingest->attachment_sink);
}

static struct sp_error *take_file(struct sp_ingest *ingest, const struct sp_file_record *piece)
{
    if (sp_file_grows(piece->role))
        sp_run_reload_jit(ingest->run, piece->name);
    return sp_attachments_add(ingest->attachments, piece);
}

static struct sp_error *blame_input(const struct sp_source *source, struct sp_error *error)
{
    if (error && error->kind == SP_ERROR_BAD_DATA)
        return sp_error_context(error, "%s", source->name);
    return error;
}

static struct sp_error *take_attachment(struct sp_sink *sink, const struct sp_record *record)
{
    struct sp_ingest *ingest = ingest_of(sink);
    if (record->type == SP_RECORD_KERNEL_SYMBOL) {
        if (ingest->has_been_fed && sp_kernel_has_nameless(&ingest->kernel, &record->kernel_symbol))
            ingest->status.has_late_names = true;
        return sp_kernel_add_symbol(&ingest->kernel, &record->kernel_symbol);
    }
    if (record->file.role == SP_FILE_CALLGRIND)
        return blame_input(ingest->source, sp_callgrind_files_add(&ingest->callgrind_files,
                                                                  &record->file, ingest->run));
    if (ingest->has_been_fed)
        note_late_file(ingest, &record->file);
    return take_file(ingest, &record->file);
}

static struct sp_error *take_from_stream(struct sp_ingest *ingest, const struct sp_record *record)
{
    switch (record->type) {
    case SP_RECORD_FILE:
        return take_file(ingest, &record->file);
    case SP_RECORD_KERNEL_SYMBOL:
        return sp_kernel_add_symbol(&ingest->kernel, &record->kernel_symbol);
    case SP_RECORD_RUN:
        if (ingest->planner && record->run.flags & SP_RUN_SCRUBBED)
            return sp_error_new("%s was recorded with --scrub, which removes the values that "
                                "--values reads; record again without it",
                                ingest->source->name);
        return sp_run_take(ingest->run, record);
    default:
        return sp_run_take(ingest->run, record);
    }
}

static struct sp_error *write_run(struct sp_ingest *ingest)
{
    if (!ingest->run)
        return NULL;
    SP_TRY(sp_run_write_state(ingest->run, ingest->source ? ingest->source->position : 0));
    return sp_batch_queue_drain(ingest->context.queue);
}

static struct sp_error *end_run(struct sp_ingest *ingest)
{
    SP_TRY(write_run(ingest));
    sp_run_destroy(SP_TAKE(ingest->run));
    sp_kernel_frames_free(&ingest->kernel);
    sp_tallies_end_run(&ingest->tallies);
    return NULL;
}

static struct sp_error *store_names_and_totals(struct sp_ingest *ingest, bool is_last)
{
    if (ingest->source)
        SP_TRY(sp_kernel_name_frames(&ingest->kernel));
    SP_TRY(sp_namer_store(ingest->namer));
    if (is_last)
        sp_namer_trim(ingest->namer);
    SP_TRY(sp_flaws_report(&ingest->committer.flaws, &ingest->locator));
    SP_TRY(sp_diagnose_modules(&ingest->locator, &ingest->tallies,
                               ingest->binaries.search.debuginfod));
    SP_TRY(sp_tallies_store(&ingest->tallies, &ingest->catalog, ingest->is_threaded));
    ingest->has_unstored_rows = false;
    return NULL;
}

static struct sp_error *add_every_row(struct sp_ingest *ingest)
{
    if (!ingest->has_unstored_rows)
        return NULL;
    SP_TRY(write_run(ingest));
    return store_names_and_totals(ingest, false);
}

static struct sp_error *begin_run(struct sp_ingest *ingest, const struct sp_source *source)
{
    SP_TRY(end_run(ingest));
    SP_TRY(sp_run_create(&ingest->context, &source->recording, source->name, &ingest->run));
    memcpy(ingest->recording_id, source->recording.id, SP_RECORDING_ID_SIZE);
    const struct sp_run_row *row = sp_run_row_of(ingest->run);
    ingest->kernel = (struct sp_kernel_frames){.catalog = &ingest->catalog,
                                               .namer = ingest->namer,
                                               .run = row,
                                               .last_serial = &ingest->last_kernel_serial,
                                               .is_threaded = ingest->is_threaded};
    return sp_vector_push(&ingest->unassessed_runs, row->run_id);
}

struct sp_error *sp_ingest_begin_input(struct sp_ingest *ingest, struct sp_source *source)
{
    assert(!ingest->source);
    /* To be taken out again later, its rows must not be mixed with those of other inputs. */
    ingest->is_retractable = !source->is_known_to_be_whole;
    if (ingest->is_retractable)
        SP_TRY(add_every_row(ingest));
    if (!ingest->run || ingest->context.separates_inputs ||
        memcmp(ingest->recording_id, source->recording.id, SP_RECORDING_ID_SIZE) != 0)
        SP_TRY(begin_run(ingest, source));
    ingest->status = (struct sp_input_status){.run_id = sp_run_row_of(ingest->run)->run_id};
    if (ingest->is_retractable)
        SP_TRY(sp_store_begin_retractable(ingest->store, ingest->status.run_id,
                                          source->recording.segment));
    ingest->source = source;
    ingest->kernel.source = source;
    ingest->has_been_fed = false;
    ingest->has_unstored_rows = true;
    sp_committer_begin_input(&ingest->committer);
    return sp_run_begin_segment(ingest->run, &source->recording);
}

static struct sp_error *begin_block(struct sp_ingest *ingest, struct sp_sample_block *block)
{
    if (ingest->progress)
        ingest->progress->report(ingest->progress, ingest->bytes_done + ingest->source->bytes_read,
                                 ingest->bytes_total);
    return sp_batch_queue_begin(ingest->context.queue, block);
}

static struct sp_error *take_records(struct sp_ingest *ingest, size_t most_blocks)
{
    struct sp_source *source = ingest->source;
    for (size_t blocks = 0;;) {
        const struct sp_record *record = SP_TAKE(ingest->held_record);
        if (!record)
            SP_TRY(source->operations->next(source, &record));
        if (!record || (source->new_block && blocks == most_blocks)) {
            ingest->held_record = record;
            return blame_input(source, sp_batch_queue_drain(ingest->context.queue));
        }
        if (source->new_block) {
            blocks++;
            SP_TRY(begin_block(ingest, SP_TAKE(source->new_block)));
        }
        SP_TRY(blame_input(source, take_from_stream(ingest, record)));
    }
}

static struct sp_error *feed_blocks(struct sp_ingest *ingest, size_t most_blocks)
{
    ingest->attachment_sink.take = take_attachment;
    if (!ingest->held_record)
        SP_TRY(
            sp_source_attachments(ingest->source, ingest->has_been_fed, &ingest->attachment_sink));
    SP_TRY(take_records(ingest, most_blocks));
    ingest->has_been_fed = true;
    ingest->has_unstored_rows = true;
    ingest->status.is_whole = sp_run_segment_is_whole(ingest->run);
    ingest->status.goes_on = sp_run_goes_on(ingest->run);
    return NULL;
}

struct sp_error *sp_ingest_feed(struct sp_ingest *ingest)
{
    return feed_blocks(ingest, SIZE_MAX);
}

struct sp_error *sp_ingest_feed_block(struct sp_ingest *ingest, bool *has_more)
{
    SP_TRY(feed_blocks(ingest, 1));
    *has_more = ingest->held_record != NULL;
    return NULL;
}

struct sp_error *sp_ingest_end_input(struct sp_ingest *ingest)
{
    const struct sp_source *source = ingest->source;
    SP_TRY(sp_run_end_segment(ingest->run, source->position, ingest->committer.malformed_samples));
    SP_TRY(sp_batch_queue_drain(ingest->context.queue));
    SP_TRY(sp_kernel_end_input(&ingest->kernel));
    sp_python_code_table_free(&ingest->locator.python_codes);
    sp_named_frame_table_free(&ingest->locator.named_frames);
    sp_callgrind_files_free(&ingest->callgrind_files);
    ingest->bytes_done += source->size;
    ingest->source = NULL;
    ingest->has_unstored_rows = true;
    if (!ingest->is_retractable)
        return NULL;
    if (!ingest->status.is_whole)
        SP_TRY(add_every_row(ingest));
    return sp_store_end_retractable(ingest->store, !ingest->status.is_whole);
}

static struct sp_error *assess_and_flush(struct sp_ingest *ingest)
{
    SP_FOR_EACH (run_id, &ingest->unassessed_runs)
        SP_TRY(sp_store_assess_run(ingest->store, *run_id));
    ingest->unassessed_runs.count = 0;
    if (ingest->run)
        SP_TRY(sp_vector_push(&ingest->unassessed_runs, ingest->status.run_id));
    return sp_store_flush(ingest->store);
}

struct sp_error *sp_ingest_checkpoint(struct sp_ingest *ingest)
{
    SP_TRY(add_every_row(ingest));
    SP_TRY(sp_store_end_samples(ingest->store));
    return assess_and_flush(ingest);
}

struct sp_error *sp_ingest_finish(struct sp_ingest *ingest)
{
    assert(!ingest->source);
    if (ingest->progress)
        ingest->progress->report(ingest->progress, ingest->bytes_total, ingest->bytes_total);
    SP_TRY(end_run(ingest));
    sp_batch_queue_destroy(SP_TAKE(ingest->context.queue));
    sp_site_table_destroy(SP_TAKE(ingest->sites));
    /* The indexes of the samples are built while the names and totals are worked out. */
    SP_TRY(sp_store_end_samples(ingest->store));
    SP_TRY(store_names_and_totals(ingest, true));
    return assess_and_flush(ingest);
}

struct sp_input_status sp_ingest_status(const struct sp_ingest *ingest)
{
    return ingest->status;
}
