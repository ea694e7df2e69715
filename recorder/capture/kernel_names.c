#include "recorder/capture/kernel_names.h"

#include <assert.h>

#include "formats/base/clock.h"
#include "recorder/capture/cache.h"
#include "recorder/capture/kernel_cache.h"

#define REREAD_AFTER_NS (10 * SP_NS_PER_SECOND)

static struct sp_error *read_table(struct sp_kernel_namer *namer)
{
    bool uses_cache =
        !namer->options->no_cache && !namer->options->embed && !namer->has_tried_cache;
    namer->has_tried_cache = true;
    if (uses_cache && sp_kernel_cache_load(&namer->table))
        return NULL;

    sp_kallsyms_free(&namer->table);
    namer->table = (struct sp_kallsyms){0};
    struct sp_error *error = sp_kallsyms_read(SP_KALLSYMS_PATH, &namer->table);
    namer->read_at_ns = sp_clock_ns(CLOCK_MONOTONIC);
    if (error && error->kind == SP_ERROR_NO_MEMORY)
        return error;
    /* Without the file the table is empty, which gets its note. */
    sp_error_destroy(error);
    uint64_t limit = namer->options->cache_limit;
    if (uses_cache)
        sp_kernel_cache_store(&namer->table, limit ? limit : SP_DEFAULT_CACHE_LIMIT);
    return NULL;
}

static struct sp_error *run_job(struct sp_job *job, struct sp_outbox *outbox)
{
    struct sp_kernel_namer *namer = SP_CONTAINER_OF(job, struct sp_kernel_namer, job);
    struct sp_error *error = NULL;
    if (!outbox->closed)
        error = read_table(namer);
    namer->is_reading = false;
    return error;
}

/* For an address that the table lacks. It may be in a module or a BPF program, which the cache does
 * not hold, and which can be loaded at any time. */
static bool is_worth_reading(const struct sp_kernel_namer *namer, uint64_t address)
{
    const struct sp_kallsyms *table = &namer->table;
    if (address >= table->stext_address && address < table->etext_address)
        return false;
    if (!namer->read_at_ns)
        return true;
    return table->symbols.count &&
           sp_clock_ns(CLOCK_MONOTONIC) - namer->read_at_ns >= REREAD_AFTER_NS;
}

static struct sp_error *note_hidden(struct sp_kernel_namer *namer)
{
    if (namer->noted_hidden)
        return NULL;
    namer->noted_hidden = true;
    struct sp_note_record note = {
        .severity = SP_SEVERITY_WARNING,
        .kind = "kernel_names_hidden",
        .subject = SP_KALLSYMS_PATH,
        .advice = "kernel frames have no names; record with CAP_SYSLOG, and with "
                  "kernel.kptr_restrict below 2",
    };
    return namer->sink->take(namer->sink,
                             &(struct sp_record){.type = SP_RECORD_NOTE, .note = note});
}

static struct sp_error *name_address(struct sp_kernel_namer *namer, uint64_t address)
{
    if (namer->is_reading)
        return sp_vector_push(&namer->waiting, address);
    const struct sp_kernel_symbol *symbol = sp_kallsyms_find(&namer->table, address);
    if (!symbol && is_worth_reading(namer, address)) {
        SP_TRY(sp_vector_push(&namer->waiting, address));
        namer->is_reading = true;
        return sp_worker_post(namer->worker, &namer->job);
    }
    if (!namer->table.symbols.count)
        return note_hidden(namer);
    if (!symbol || sp_map_find(&namer->named, symbol->start))
        return NULL;
    SP_TRY_ALLOC(sp_map_insert(&namer->named, symbol->start));
    struct sp_record record = {.type = SP_RECORD_KERNEL_SYMBOL,
                               .kernel_symbol = {symbol->start, symbol->size, symbol->name}};
    return namer->sink->take(namer->sink, &record);
}

static struct sp_error *observe_address(struct sp_kernel_namer *namer, uint64_t address)
{
    if (SP_LIKELY(sp_map_find(&namer->seen, address)))
        return NULL;
    SP_TRY_ALLOC(sp_map_insert(&namer->seen, address));
    return name_address(namer, address);
}

struct sp_error *sp_kernel_namer_observe(struct sp_kernel_namer *namer,
                                         const struct sp_sample_record *sample)
{
    if (sample->flags & SP_SAMPLE_IN_KERNEL)
        SP_TRY(observe_address(namer, sample->ip));
    for (uint32_t i = 0; i < sample->kernel_chain_length; i++) {
        uint64_t address = sample->kernel_chain[i];
        /* A caller is looked up inside its call. */
        if (i > 0)
            address--;
        SP_TRY(observe_address(namer, address));
    }
    return NULL;
}

struct sp_error *sp_kernel_namer_poll(struct sp_kernel_namer *namer)
{
    /* One of them may start another reading, and wait again. */
    while (namer->waiting.count && !namer->is_reading) {
        namer->waiting.count--;
        SP_TRY(name_address(namer, namer->waiting.items[namer->waiting.count]));
    }
    return NULL;
}

bool sp_kernel_namer_is_waiting(const struct sp_kernel_namer *namer)
{
    return namer->waiting.count > 0;
}

void sp_kernel_namer_end_segment(struct sp_kernel_namer *namer)
{
    assert(!namer->waiting.count);
    sp_map_free(&namer->seen);
    sp_map_free(&namer->named);
    namer->noted_hidden = false;
}

void sp_kernel_namer_init(struct sp_kernel_namer *namer, const struct sp_capture_options *options,
                          struct sp_worker *worker, struct sp_sink *sink)
{
    *namer = (struct sp_kernel_namer){
        .options = options, .worker = worker, .sink = sink, .job.run = run_job};
}

void sp_kernel_namer_free(struct sp_kernel_namer *namer)
{
    sp_map_free(&namer->seen);
    sp_map_free(&namer->named);
    sp_vector_free(&namer->waiting);
    sp_kallsyms_free(&namer->table);
}
