#include "analyze/ingest/commit.h"

#include "formats/base/clock.h"

#define LONGEST_EXEC_NS SP_NS_PER_SECOND

enum {
    CONVINCING_DEPTH = 3
};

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
    [SP_END_SPLIT_STACK] = TRUNCATED,
    [SP_END_GO_STACK] = TRUNCATED,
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
    [SP_END_PYTHON_TORN] = BROKEN,
    [SP_END_PYTHON_MISSED] = TRUNCATED,
    [SP_END_PYTHON_DEPTH] = TRUNCATED,
    [SP_END_PYTHON_UNPLACED] = TRUNCATED,
};

/* How far the batch's samples and frames have been read. */
struct place {
    const struct sp_batch *batch;
    size_t sample, site, kernel_address, recovered, go_stack, argument;
    struct sp_argument_span arguments; /* of the sample that has just been taken */
};

struct wait_stack {
    struct sp_stack_finding finding;
    struct sp_wait_cause cause;
    size_t argument_count;
    struct sp_argument arguments[];
};

void sp_committer_free(struct sp_committer *committer)
{
    SP_MAP_FOR_EACH (entry, &committer->wait_stacks)
        free(entry->pointer);
    sp_map_free(&committer->wait_stacks);
    sp_map_free(&committer->waker_stacks);
    sp_map_free(&committer->causes.by_stack);
    sp_go_callers_destroy(committer->go_callers);
    sp_vector_free(&committer->go_stacks.stacks);
    sp_vector_free(&committer->go_stacks.sites);
    sp_vector_free(&committer->joined_sites);
    sp_argument_rows_free(&committer->arguments);
    sp_flaws_free(&committer->flaws);
}

void sp_committer_begin_input(struct sp_committer *committer)
{
    committer->malformed_samples = 0;
    sp_go_callers_destroy(SP_TAKE(committer->go_callers));
}

/* In execve the kernel maps the new program while the registers are still the old one's. Until the
 * new one is seen to run, user frames that lead nowhere are not believed. */
static bool is_inside_exec(struct sp_process *process, const struct sp_batch_sample *sample)
{
    if (!process->inside_exec)
        return false;
    if (!sample->in_kernel || sample->finding.ending == SP_END_COMPLETE ||
        sample->depth >= CONVINCING_DEPTH || sample->time_ns - process->start_ns > LONGEST_EXEC_NS)
        process->inside_exec = false;
    return process->inside_exec;
}

/* Appends the sample's outer frames, if they are the next of `all`. */
static struct sp_error *add_recovered(struct sp_committer *committer,
                                      const struct sp_recovered_stacks *all, size_t *next,
                                      size_t sample, struct sp_unwound_frames *frames,
                                      struct sp_stack_finding *finding)
{
    if (*next == all->stacks.count || all->stacks.items[*next].sample != sample)
        return NULL;
    const struct sp_recovered *recovered = &all->stacks.items[(*next)++];
    size_t depth = frames->depth + recovered->site_count;
    if (!frames->depth || depth > SP_MAX_DEPTH)
        return NULL;
    SP_TRY(sp_vector_resize(&committer->joined_sites, depth));
    uint32_t *sites = committer->joined_sites.items;
    memcpy(sites, frames->sites, frames->depth * sizeof *sites);
    memcpy(sites + frames->depth, &all->sites.items[recovered->first_site],
           recovered->site_count * sizeof *sites);
    frames->sites = sites;
    frames->depth = depth;
    finding->guessed = true;
    if (recovered->is_whole)
        finding->ending = SP_END_COMPLETE;
    return NULL;
}

/* `finding->stack_id` is 0 for a sample that could not be decoded. */
static struct sp_error *take_stack(struct sp_committer *committer, struct place *place,
                                   struct sp_process *process, struct sp_stack_finding *finding)
{
    const struct sp_batch *batch = place->batch;
    while (!batch->samples.items[place->sample].is_wanted)
        place->sample++;
    const struct sp_batch_sample *sample = &batch->samples.items[place->sample++];
    *finding = sample->finding;
    place->arguments = (struct sp_argument_span){.count = sample->argument_count};
    if (sample->argument_count)
        place->arguments.items = &batch->arguments.items[place->argument];
    place->argument += sample->argument_count;
    if (sample->is_malformed) {
        committer->malformed_samples++;
        return NULL;
    }
    struct sp_unwound_frames frames = {.kernel_depth = sample->kernel_depth,
                                       .depth = sample->depth};
    frames.python = batch->python_frames.items;
    if (frames.kernel_depth)
        frames.kernel_addresses = &batch->kernel_addresses.items[place->kernel_address];
    if (frames.depth)
        frames.sites = &batch->sites.items[place->site];
    place->kernel_address += sample->kernel_depth;
    place->site += sample->depth;
    size_t number = place->sample - 1;
    SP_TRY(
        add_recovered(committer, &batch->recovered, &place->recovered, number, &frames, finding));
    SP_TRY(add_recovered(committer, &committer->go_stacks, &place->go_stack, number, &frames,
                         finding));

    if (is_inside_exec(process, sample)) {
        frames.depth = 0;
        place->arguments.count = 0;
        *finding = (struct sp_stack_finding){.ending = SP_END_NO_REGISTERS};
    }
    /* A kernel thread, or a task inside exec or exit, has no user frames to miss. */
    if (!frames.depth && finding->ending == SP_END_NO_REGISTERS && frames.kernel_depth > 1 &&
        batch->policy.stack_size != SP_NULL)
        finding->ending = SP_END_COMPLETE;
    return sp_locate_stack(committer->locator, &frames, &finding->stack_id);
}

/* The cause of the wait whose stack has just been taken. */
static struct sp_error *find_cause(struct sp_committer *committer, const struct place *place,
                                   uint32_t stack_id, struct sp_wait_cause *cause)
{
    const struct sp_batch *batch = place->batch;
    const struct sp_batch_sample *sample = &batch->samples.items[place->sample - 1];
    const uint64_t *addresses = NULL;
    if (sample->kernel_depth)
        addresses = &batch->kernel_addresses.items[place->kernel_address - sample->kernel_depth];
    return sp_wait_cause_find(&committer->causes, committer->locator->kernel, stack_id, addresses,
                              sample->kernel_depth, &sample->call, cause);
}

static struct sp_error *keep_wait_stack(struct sp_committer *committer, const struct place *place,
                                        const struct sp_thread *thread,
                                        struct sp_stack_finding finding)
{
    bool lacks_frame = finding.ending == SP_END_BROKEN || finding.ending == SP_END_SPLIT_STACK;
    if (lacks_frame && finding.has_few_registers)
        finding.ending = SP_END_ATTACH;
    const struct sp_argument_span arguments = place->arguments;
    SP_AUTO_FREE struct wait_stack *kept =
        malloc(sizeof *kept + arguments.count * sizeof *arguments.items);
    SP_TRY_ALLOC(kept);
    *kept = (struct wait_stack){.finding = finding, .argument_count = arguments.count};
    for (size_t i = 0; i < arguments.count; i++)
        kept->arguments[i] = arguments.items[i];
    if (finding.stack_id)
        SP_TRY(find_cause(committer, place, finding.stack_id, &kept->cause));
    struct sp_map_entry *entry = sp_map_insert(&committer->wait_stacks, (uint64_t)thread->id);
    SP_TRY_ALLOC(entry);
    free(entry->pointer);
    entry->pointer = SP_TAKE(kept);
    return NULL;
}

static struct sp_error *take_wait_stack(struct sp_committer *committer,
                                        const struct sp_batch_item *item,
                                        struct sp_stack_finding *finding)
{
    uint64_t thread_id = (uint64_t)item->measurement.thread->id;
    const struct sp_map_entry *waker_stack = sp_map_find(&committer->waker_stacks, thread_id);
    committer->last_waker_stack_id = waker_stack ? (uint32_t)waker_stack->value : 0;
    sp_map_remove(&committer->waker_stacks, thread_id);

    SP_AUTO_FREE struct wait_stack *kept = NULL;
    if (item->kind == SP_ITEM_WAIT) {
        kept = sp_map_pointer(&committer->wait_stacks, thread_id);
        sp_map_remove(&committer->wait_stacks, thread_id);
    }
    if (kept && kept->finding.stack_id) {
        *finding = kept->finding;
        committer->last_cause = kept->cause;
        const struct sp_argument_span arguments = {kept->arguments, kept->argument_count};
        return sp_store_arguments(&committer->arguments, item->measurement.sample_id, arguments);
    }
    committer->last_cause = (struct sp_wait_cause){SP_WAIT_UNKNOWN, SP_NULL};
    *finding = (struct sp_stack_finding){.ending = SP_END_UNKNOWN};
    return sp_locate_no_stack(committer->locator, &finding->stack_id);
}

static struct sp_error *store_sample(struct sp_committer *committer, const struct sp_batch *batch,
                                     const struct sp_measurement *measurement,
                                     const struct sp_stack_finding *finding)
{
    struct sp_tally *tally = measurement->tally;
    SP_TRY(sp_tally_add(tally, finding, measurement->weight));
    if (finding->ending != SP_END_COMPLETE || finding->advice_on_names)
        SP_TRY(sp_flaws_count(&committer->flaws, committer->locator, &batch->policy, measurement,
                              finding));
    const struct sp_sample_row row = {
        .sample_id = measurement->sample_id,
        .run_id = tally->row.run_id,
        .event_id = tally->row.event_id,
        .time_ns = measurement->time_ns,
        .thread_id = measurement->thread->id,
        .cpu = measurement->cpu == SP_UNKNOWN_CPU ? SP_NULL : measurement->cpu,
        .weight = (int64_t)measurement->weight,
        .stack_id = finding->stack_id,
        .outcome = 2 * unwind_by_ending[finding->ending] + (finding->guessed ? 1 : 0),
        .region_id = measurement->region_id,
    };
    return sp_store_add(committer->store, &row);
}

/* The row lacks what comes from stacks. Its `waker_stack_id` is 0 if the waker has one. */
static struct sp_error *store_wait(struct sp_committer *committer, const struct sp_wait_row *draft)
{
    struct sp_wait_row row = *draft;
    row.reason = committer->last_cause.reason;
    row.object = committer->last_cause.object;
    if (row.waker_stack_id != SP_NULL)
        row.waker_stack_id = sp_null_if_zero(committer->last_waker_stack_id);
    return sp_store_add(committer->store, &row);
}

static struct sp_error *take_stated_stack(struct sp_committer *committer,
                                          const struct sp_stated_stack *stack,
                                          struct sp_stack_finding *finding)
{
    finding->ending = SP_END_COMPLETE;
    if (stack->lacks_callers) {
        finding->ending = SP_END_NO_REGISTERS;
        finding->advice_on_ending =
            "Callgrind kept too few callers to tell these stacks to their root, so the totals of "
            "outer functions are too low. Give it a higher --separate-callers, in VALGRIND_OPTS. "
            "That does not help in a coroutine.";
    }
    return sp_locate_stated_stack(committer->locator, stack, &finding->stack_id);
}

static struct sp_error *commit_item(struct sp_committer *committer, struct place *place,
                                    const struct sp_batch_item *item)
{
    struct sp_stack_finding finding = {0};
    switch (item->kind) {
    case SP_ITEM_ROW:
        if (item->table == SP_TABLE_WAITS)
            return store_wait(committer, item->row);
        return sp_store_add_to(committer->store, item->table, item->row);
    case SP_ITEM_WAIT_STACK:
        SP_TRY(take_stack(committer, place, item->process, &finding));
        return keep_wait_stack(committer, place, item->measurement.thread, finding);
    case SP_ITEM_WAKER_STACK:
        SP_TRY(take_stack(committer, place, item->process, &finding));
        return sp_map_set(&committer->waker_stacks, (uint64_t)item->measurement.thread->id,
                          finding.stack_id);
    case SP_ITEM_SAMPLE:
        SP_TRY(take_stack(committer, place, item->process, &finding));
        if (place->arguments.count)
            SP_TRY(sp_store_arguments(&committer->arguments, item->measurement.sample_id,
                                      place->arguments));
        break;
    case SP_ITEM_WAIT:
    case SP_ITEM_BLIND_WAIT:
        SP_TRY(take_wait_stack(committer, item, &finding));
        break;
    case SP_ITEM_UNSAMPLED:
        finding.ending = SP_END_UNSAMPLED;
        SP_TRY(sp_locate_unsampled(committer->locator, item->cause, &finding.stack_id));
        break;
    case SP_ITEM_NAMED_SAMPLE:
        SP_TRY(take_stated_stack(committer, item->stated_stack, &finding));
        break;
    }
    if (!finding.stack_id)
        return NULL;
    return store_sample(committer, place->batch, &item->measurement, &finding);
}

static struct sp_error *recover_go_callers(struct sp_committer *committer,
                                           const struct sp_batch *batch)
{
    committer->go_stacks.stacks.count = 0;
    committer->go_stacks.sites.count = 0;
    if (!batch->go_reads.cut_stacks.count)
        return NULL;
    if (!committer->go_callers)
        SP_TRY(sp_go_callers_create(committer->sites, &committer->go_callers));
    SP_TRY(sp_go_callers_begin(committer->go_callers, &batch->go_reads));
    const uint32_t *sites = batch->sites.items;
    SP_FOR_EACH (sample, &batch->samples) {
        if (!sample->is_wanted || sample->is_malformed)
            continue;
        const struct sp_go_moment moment = {sample->tid, sample->time_ns};
        if (sample->finding.ending == SP_END_COMPLETE)
            SP_TRY(sp_go_callers_add_stack(committer->go_callers, moment, sites, sample->depth));
        sites += sample->depth;
    }
    return sp_go_callers_recover(committer->go_callers, &batch->go_reads, &committer->go_stacks);
}

struct sp_error *sp_commit_batch(struct sp_committer *committer, const struct sp_batch *batch)
{
    struct place place = {.batch = batch};
    SP_TRY(recover_go_callers(committer, batch));
    SP_FOR_EACH (item, &batch->items)
        SP_TRY(commit_item(committer, &place, item));
    return sp_namer_dispatch(committer->locator->namer);
}
