#include "recorder/capture/kernel_names.h"

#include "formats/base/clock.h"

#define KALLSYMS "/proc/kallsyms"
#define REREAD_AFTER_NS (10 * SP_NS_PER_SECOND)

struct sp_naming_job {
    struct sp_job job;
    struct sp_kernel_names *names;
    uint32_t segment;
    SP_VECTOR(uint64_t) addresses;
};

static void destroy_job(struct sp_naming_job *job)
{
    free(job->addresses.items);
    free(job);
}
SP_DEFINE_AUTO(struct sp_naming_job, destroy_job)

/* A miss may be in a module or BPF program that was loaded after the table was read. */
static struct sp_error *read_table_if_needed(struct sp_kernel_names *names, uint64_t address)
{
    uint64_t now = sp_clock_ns(CLOCK_MONOTONIC);
    if (names->read_at_ns &&
        (!names->table.symbols.count || now - names->read_at_ns < REREAD_AFTER_NS ||
         sp_kallsyms_find(&names->table, address)))
        return NULL;
    sp_kallsyms_free(&names->table);
    names->table = (struct sp_kallsyms){0};
    names->read_at_ns = now;
    struct sp_error *error = sp_kallsyms_read(KALLSYMS, &names->table);
    if (error && error->kind == SP_ERROR_NO_MEMORY)
        return error;
    sp_error_destroy(error);
    return NULL;
}

static struct sp_error *name_address(struct sp_kernel_names *names, uint64_t address,
                                     struct sp_outbox *outbox)
{
    SP_TRY(read_table_if_needed(names, address));
    const struct sp_kernel_symbol *symbol = sp_kallsyms_find(&names->table, address);
    if (!symbol || sp_map_find(&names->named, symbol->start))
        return NULL;
    SP_TRY_ALLOC(sp_map_insert(&names->named, symbol->start));
    return sp_outbox_add(
        outbox, (struct sp_record){.type = SP_RECORD_KERNEL_SYMBOL,
                                   .kernel_symbol = {symbol->start, symbol->size, symbol->name}});
}

static struct sp_error *run_naming_job(struct sp_job *base, struct sp_outbox *outbox)
{
    SP_AUTO(destroy_job)
    struct sp_naming_job *job = SP_CONTAINER_OF(base, struct sp_naming_job, job);
    struct sp_kernel_names *names = job->names;
    if (outbox->closed)
        return NULL;
    if (names->named_segment != job->segment) {
        sp_map_free(&names->named);
        names->named_segment = job->segment;
        names->noted_hidden = false;
    }
    SP_FOR_EACH (address, &job->addresses)
        SP_TRY(name_address(names, *address, outbox));
    if (names->table.symbols.count || names->noted_hidden)
        return NULL;
    names->noted_hidden = true;
    return sp_outbox_note(outbox, SP_SEVERITY_WARNING, "kernel_names_hidden", KALLSYMS,
                          "kernel frames have no names; record with CAP_SYSLOG, and with "
                          "kernel.kptr_restrict below 2");
}

static struct sp_error *observe_address(struct sp_kernel_names *names, uint64_t address)
{
    if (SP_LIKELY(sp_map_find(&names->seen, address)))
        return NULL;
    SP_TRY_ALLOC(sp_map_insert(&names->seen, address));
    if (!names->batch) {
        SP_TRY_ALLOC(names->batch = malloc(sizeof *names->batch));
        *names->batch = (struct sp_naming_job){
            .job.run = run_naming_job, .names = names, .segment = names->segment};
    }
    return sp_vector_push(&names->batch->addresses, address);
}

struct sp_error *sp_kernel_names_observe(struct sp_kernel_names *names,
                                         const struct sp_sample_record *sample)
{
    if (sample->flags & SP_SAMPLE_IN_KERNEL)
        SP_TRY(observe_address(names, sample->ip));
    /* A caller is looked up inside its call. */
    for (uint32_t i = 0; i < sample->kernel_chain_length; i++)
        SP_TRY(observe_address(names, sample->kernel_chain[i] - (i > 0)));
    return NULL;
}

struct sp_error *sp_kernel_names_post(struct sp_kernel_names *names, struct sp_worker *worker)
{
    return names->batch ? sp_worker_post(worker, &SP_TAKE(names->batch)->job) : NULL;
}

void sp_kernel_names_end_segment(struct sp_kernel_names *names)
{
    sp_map_free(&names->seen);
    names->segment++;
}

void sp_kernel_names_free(struct sp_kernel_names *names)
{
    if (names->batch)
        destroy_job(names->batch);
    sp_map_free(&names->seen);
    sp_map_free(&names->named);
    sp_kallsyms_free(&names->table);
}
