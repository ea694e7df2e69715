#include "analyze/ingest/batch.h"

#include "analyze/ingest/runtime_advice.h"

enum {
    /* The kernel takes a little off any copy, to fit its record. */
    COPY_SLACK = 64,
    /* A copy that was shed is this many times shorter, at least. */
    SHED_FACTOR = 4,
    /* Of a thread that is found blocked: its stack pointer and PC, and two of its system call. */
    REGISTERS_IN_PROC = 4,
};

struct sp_batch_unwinder {
    struct sp_unwind_cache cache;
    struct sp_walk walk;
    struct sp_sample_decoder decoder;
    struct sp_recovery *recovery;
    struct sp_argument_reader *argument_reader; /* or NULL */
};

struct sp_error *sp_batch_unwinder_create(struct sp_site_table *sites, struct sp_planner *planner,
                                          struct sp_batch_unwinder **unwinder)
{
    SP_TRY_ALLOC(*unwinder = calloc(1, sizeof **unwinder));
    (*unwinder)->cache.table = sites;
    struct sp_error *error = sp_recovery_create(sites, &(*unwinder)->recovery);
    if (!error && planner)
        error = sp_argument_reader_create(planner, &(*unwinder)->argument_reader);
    if (error)
        sp_batch_unwinder_destroy(SP_TAKE(*unwinder));
    return error;
}

void sp_batch_unwinder_destroy(struct sp_batch_unwinder *unwinder)
{
    if (!unwinder)
        return;
    sp_sample_decoder_free(&unwinder->decoder);
    sp_recovery_destroy(unwinder->recovery);
    sp_argument_reader_destroy(unwinder->argument_reader);
    free(unwinder);
}

static struct sp_error *keep_kernel_frames(struct sp_batch *batch,
                                           const struct sp_sample_record *record,
                                           struct sp_batch_sample *sample)
{
    size_t depth = SP_MIN(record->kernel_chain_length, SP_MAX_CHAIN_LENGTH);
    if (!depth && sample->in_kernel && record->ip) {
        sample->kernel_depth = 1;
        return sp_vector_push(&batch->kernel_addresses, record->ip);
    }
    sample->kernel_depth = (uint16_t)depth;
    for (size_t i = 0; i < depth; i++) {
        uint64_t address = record->kernel_chain[i];
        SP_TRY(sp_vector_push(&batch->kernel_addresses, i ? sp_inside_call(address) : address));
    }
    return NULL;
}

/* What the unwinder cannot know: how the sample was taken. */
static enum sp_ending refine_ending(const struct sp_copy_policy *policy,
                                    const struct sp_sample_record *record, enum sp_ending ending)
{
    if (ending == SP_END_STACK_SIZE && policy->may_shed &&
        (int64_t)record->stack.size * SHED_FACTOR <= policy->stack_size + COPY_SLACK)
        return SP_END_SHED;
    return ending;
}

static void advise(const struct sp_site_table *sites, const struct sp_walk *walk,
                   struct sp_batch_sample *sample)
{
    if (!walk->depth || !walk->sites[0])
        return;
    const struct sp_site *leaf = sp_site_numbered(sites, walk->sites[0]);
    const struct sp_site *outermost = sp_site_numbered(sites, walk->sites[walk->depth - 1]);
    if (leaf->is_jit && !leaf->generated && !sample->in_kernel)
        sample->finding.advice_on_names = sp_advice_on_unnamed_code(sample->snapshot);
    if (outermost->is_jit &&
        (walk->ending == SP_END_NO_UNWIND_INFO || walk->ending == SP_END_BROKEN))
        sample->finding.advice_on_ending = sp_advice_on_missing_callers(sample->snapshot);
}

static struct sp_error *unwind_sample(struct sp_batch *batch, struct sp_batch_unwinder *unwinder,
                                      const struct sp_sample_record *record,
                                      struct sp_batch_sample *sample)
{
    const struct sp_address_space space = {sample->snapshot, sample->time_ns, &unwinder->cache};
    struct sp_walk *walk = &unwinder->walk;
    struct sp_frame_visitor *visitor = NULL;
    if (unwinder->argument_reader)
        visitor = sp_argument_reader_begin(unwinder->argument_reader, &space, walk);
    SP_TRY(sp_unwind(&space, record, visitor, walk));
    if (!(record->flags & SP_SAMPLE_HAS_PYTHON_FRAMES)) {
        SP_TRY(
            sp_recovery_add(unwinder->recovery, &space, sample->tid, record, walk, batch->unwound));
        SP_TRY(
            sp_go_reads_add(&batch->go_reads, &space, sample->tid, record, walk, batch->unwound));
    }

    sample->in_kernel = record->flags & SP_SAMPLE_IN_KERNEL;
    sample->finding.ending = refine_ending(&batch->policy, record, walk->ending);
    sample->finding.guessed = walk->guessed;
    sample->finding.has_few_registers =
        __builtin_popcountll(record->register_mask) <= REGISTERS_IN_PROC && !sample->in_kernel;
    sample->call = sp_call_registers_of(sample->snapshot->arch, record);
    if (walk->guessed || walk->ending != SP_END_COMPLETE)
        advise(unwinder->cache.table, walk, sample);
    SP_TRY(keep_kernel_frames(batch, record, sample));
    if (record->flags & SP_SAMPLE_HAS_PYTHON_FRAMES) {
        walk->ending = sample->finding.ending;
        SP_TRY(sp_python_merge(unwinder->cache.table, record->python_frames,
                               batch->policy.keeps_interpreter, walk, &batch->python_frames));
        sample->finding.ending = walk->ending;
    }
    if (visitor) {
        size_t first = batch->arguments.count;
        SP_TRY(sp_argument_reader_end(unwinder->argument_reader, sample->kernel_depth,
                                      &batch->arguments));
        sample->argument_count = (uint32_t)(batch->arguments.count - first);
    }

    sample->depth = (uint16_t)walk->depth;
    SP_TRY(sp_vector_reserve(&batch->sites, walk->depth));
    memcpy(batch->sites.items + batch->sites.count, walk->sites, walk->depth * sizeof *walk->sites);
    batch->sites.count += walk->depth;
    return NULL;
}

struct sp_error *sp_batch_unwind(struct sp_batch *batch, struct sp_batch_unwinder *unwinder)
{
    for (; batch->unwound < batch->samples.count; batch->unwound++) {
        struct sp_batch_sample *sample = &batch->samples.items[batch->unwound];
        const struct sp_sample_record *record;
        SP_TRY(batch->block->next(batch->block, &unwinder->decoder, &record));
        sample->is_malformed = !record;
        if (record && sample->is_wanted)
            SP_TRY(unwind_sample(batch, unwinder, record, sample));
    }
    return batch->is_full ? sp_recovery_solve(unwinder->recovery, &batch->recovered) : NULL;
}

void sp_batch_release_snapshots(struct sp_batch *batch)
{
    for (; batch->released < batch->samples.count; batch->released++)
        sp_process_snapshot_release(batch->samples.items[batch->released].snapshot);
}

void sp_batch_clear(struct sp_batch *batch)
{
    sp_batch_release_snapshots(batch);
    if (batch->block)
        batch->block->release(batch->block);
    batch->block = NULL;
    batch->items.count = 0;
    batch->samples.count = 0;
    batch->sites.count = 0;
    batch->kernel_addresses.count = 0;
    batch->python_frames.count = 0;
    batch->arguments.count = 0;
    batch->recovered.stacks.count = 0;
    batch->recovered.sites.count = 0;
    sp_go_reads_clear(&batch->go_reads);
    batch->is_full = false;
    batch->unwound = 0;
    batch->released = 0;
    batch->is_done = false;
    sp_arena_free(&batch->rows);
    sp_error_destroy(SP_TAKE(batch->error));
}

void sp_batch_free(struct sp_batch *batch)
{
    sp_batch_clear(batch);
    sp_vector_free(&batch->items);
    sp_vector_free(&batch->samples);
    sp_vector_free(&batch->sites);
    sp_vector_free(&batch->recovered.stacks);
    sp_vector_free(&batch->recovered.sites);
    sp_go_reads_free(&batch->go_reads);
    sp_vector_free(&batch->kernel_addresses);
    sp_vector_free(&batch->python_frames);
    sp_vector_free(&batch->arguments);
}
