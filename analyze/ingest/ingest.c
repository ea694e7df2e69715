#include "analyze/ingest/ingest.h"

#include <sched.h>
#include <sys/resource.h>

#include "analyze/ingest/diagnose.h"

typedef SP_VECTOR(struct sp_source *) source_list;

static void destroy_sources(source_list *sources)
{
    SP_FOR_EACH (source, sources)
        sp_source_destroy(*source);
    sp_vector_free(sources);
}

static void destroy_analysis(struct sp_analysis *analysis)
{
    sp_locator_free(&analysis->locator);
    sp_sites_free(&analysis->sites);
    sp_binaries_free(&analysis->binaries);
    sp_attachments_destroy(analysis->attachments);
    sp_tallies_free(&analysis->tallies);
    sp_catalog_free(&analysis->catalog);
    sp_store_destroy(analysis->store);
    free(analysis);
}
SP_DEFINE_AUTO(struct sp_analysis, destroy_analysis)

static unsigned available_cpus(void)
{
    cpu_set_t cpus;
    long count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus)
                                                               : sysconf(_SC_NPROCESSORS_ONLN);
    return count > 1 ? (unsigned)count : 1;
}

/* Every input and every module stays open. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool same_recording(const struct sp_source *a, const struct sp_source *b)
{
    return memcmp(a->recording.id, b->recording.id, SP_RECORDING_ID_SIZE) == 0;
}

/* Recordings stay in the order given. The segments of one come together, by number. */
static struct sp_error *open_sources(const struct sp_ingest_options *options, bool threaded,
                                     source_list *sources)
{
    SP_TRY(sp_vector_reserve(sources, options->input_count));
    for (size_t i = 0; i < options->input_count; i++) {
        struct sp_source *source, **all = sources->items;
        SP_TRY(sp_source_open(options->inputs[i], threaded, &source));
        size_t place = 0;
        while (place < i && !same_recording(all[place], source))
            place++;
        while (place < i && same_recording(all[place], source) &&
               all[place]->recording.segment <= source->recording.segment)
            place++;
        memmove(all + place + 1, all + place, (i - place) * sizeof *all);
        all[place] = source;
        sources->count++;
    }
    return NULL;
}

static struct sp_error *start(struct sp_analysis *analysis, const struct sp_ingest_options *options,
                              unsigned jobs, struct sp_connection *connection)
{
    analysis->threaded = jobs > 1;
    analysis->progress = options->progress;
    SP_TRY(sp_attachments_create(&analysis->attachments));
    analysis->binaries.search = options->search;
    analysis->binaries.search.attachments = analysis->attachments;
    analysis->task_context.binaries = &analysis->binaries;
    analysis->locator.catalog = &analysis->catalog;
    SP_TRY(sp_name_pool_create(jobs - 1, &analysis->locator.pool));

    SP_TRY(sp_connection_begin(connection));
    SP_TRY(sp_store_open(connection, analysis->threaded, &analysis->store));
    struct sp_store *store = analysis->catalog.store = analysis->store;
    SP_TRY(sp_store_last_id(store, SP_TABLE_RUNS, &analysis->last_run_id));
    SP_TRY(sp_store_last_id(store, SP_TABLE_EVENTS, &analysis->tallies.last_event_id));
    SP_TRY(sp_store_last_id(store, SP_TABLE_PROCESSES, &analysis->task_context.last_process_id));
    SP_TRY(sp_store_last_id(store, SP_TABLE_THREADS, &analysis->task_context.last_thread_id));
    SP_TRY(sp_store_last_id(store, SP_TABLE_SAMPLES, &analysis->last_sample_id));
    SP_TRY(sp_store_last_id(store, SP_TABLE_REGIONS, &analysis->last_region_id));
    return sp_catalog_recall(&analysis->catalog);
}

struct binary_sink {
    struct sp_sink sink;
    struct sp_attachments *attachments;
};

static struct sp_error *take_binary(struct sp_sink *sink, const struct sp_record *record)
{
    return record->type == SP_RECORD_FILE && !sp_file_grows(record->file.role)
               ? sp_attachments_add(SP_CONTAINER_OF(sink, struct binary_sink, sink)->attachments,
                                    &record->file)
               : NULL;
}

/* A binary is sought only once, so one that a later input carries must be there for the first. */
static struct sp_error *gather_later_binaries(struct sp_analysis *analysis,
                                              const source_list *sources)
{
    struct binary_sink binaries = {{take_binary}, analysis->attachments};
    for (size_t i = 1; i < sources->count; i++)
        if (sources->items[i]->operations->attachments)
            SP_TRY(sources->items[i]->operations->attachments(sources->items[i], &binaries.sink));
    return NULL;
}

static struct sp_error *finish(struct sp_analysis *analysis, const int64_t *run_ids,
                               size_t run_count)
{
    if (analysis->progress)
        analysis->progress->report(analysis->progress, analysis->bytes_total,
                                   analysis->bytes_total);
    SP_TRY(sp_store_end_samples(analysis->store));
    sp_sites_free(&analysis->sites);
    SP_TRY(sp_name_pool_finish(analysis->locator.pool, &analysis->catalog));
    SP_TRY(sp_catalog_store_stacks(&analysis->catalog));
    SP_TRY(sp_tallies_store(&analysis->tallies, &analysis->catalog));
    SP_TRY(sp_diagnose_modules(analysis));
    for (size_t i = 0; i < run_count; i++)
        SP_TRY(sp_store_assess_run(analysis->store, run_ids[i]));
    return sp_store_flush(analysis->store);
}

struct sp_error *sp_ingest_into(const struct sp_ingest_options *options,
                                struct sp_connection *connection, struct sp_ingest_result *result)
{
    unsigned jobs = options->jobs ? options->jobs : available_cpus();
    raise_descriptor_limit();
    __attribute__((cleanup(destroy_sources))) source_list sources = {0};
    SP_TRY(open_sources(options, jobs > 1, &sources));
    SP_AUTO_FREE int64_t *run_ids = calloc(sources.count + 1, sizeof *run_ids);
    SP_AUTO(destroy_analysis) struct sp_analysis *analysis = calloc(1, sizeof *analysis);
    SP_TRY_ALLOC(run_ids && analysis);
    SP_TRY(start(analysis, options, jobs, connection));
    SP_TRY(gather_later_binaries(analysis, &sources));
    SP_FOR_EACH (source, &sources)
        analysis->bytes_total += (*source)->size;

    size_t run_count = 0, repeated = 0;
    for (size_t first = 0, past = 0; first < sources.count; first = past) {
        while (past < sources.count && same_recording(sources.items[first], sources.items[past]))
            past++;
        SP_TRY(sp_run_ingest(analysis, sources.items + first, past - first, &run_ids[run_count++],
                             &repeated));
    }
    SP_TRY(finish(analysis, run_ids, run_count));
    if (result)
        *result = (struct sp_ingest_result){SP_TAKE(run_ids), run_count, repeated};
    return NULL;
}

struct sp_error *sp_ingest(const struct sp_ingest_options *options, const char *staged_path,
                           struct sp_ingest_result *result)
{
    SP_AUTO_CONNECTION struct sp_connection connection = {0};
    SP_TRY(sp_connection_open_staged(&connection, staged_path));
    SP_TRY(sp_ingest_into(options, &connection, result));
    return sp_connection_commit(&connection);
}
