#include "analyze/ingest/tally.h"

#include <pthread.h>

enum {
    FEWEST_STACKS_FOR_A_THREAD = 256
};

void sp_tallies_free(struct sp_tallies *tallies)
{
    SP_FOR_EACH (tally, &tallies->all) {
        sp_vector_free(&(*tally)->place_by_stack);
        sp_vector_free(&(*tally)->stacks);
    }
    sp_vector_free(&tallies->all);
    sp_arena_free(&tallies->storage);
}

struct sp_error *sp_tally_of(struct sp_tallies *tallies, int64_t run_id, const char *event,
                             const char *unit, int64_t event_id, struct sp_tally **tally)
{
    /* Runs are read one after another, so the run's tallies are the last ones. */
    size_t count = 0;
    for (size_t i = tallies->all.count; i-- && tallies->all.items[i]->row.run_id == run_id;
         count++) {
        *tally = tallies->all.items[i];
        if (strcmp((*tally)->row.event, event) == 0)
            return strcmp((*tally)->row.unit, unit) == 0
                       ? NULL
                       : sp_error_bad_data("the event %s is given in two units", event);
    }
    if (count > SP_MAX_EVENTS)
        return sp_error_bad_data("there are more events than the limit of %d", SP_MAX_EVENTS);
    SP_TRY_ALLOC(*tally = sp_arena_allocate(&tallies->storage, sizeof **tally));
    (*tally)->row.event_id = event_id ? event_id : ++tallies->last_event_id;
    (*tally)->row.run_id = run_id;
    SP_TRY_ALLOC((*tally)->row.event = sp_arena_string(&tallies->storage, event));
    SP_TRY_ALLOC((*tally)->row.unit = sp_arena_string(&tallies->storage, unit));
    return sp_vector_push(&tallies->all, *tally);
}

struct sp_error *sp_tally_add(struct sp_tally *tally, const struct sp_stack_finding *stack,
                              uint64_t weight)
{
    if (__builtin_add_overflow(tally->all_weight, weight, &tally->all_weight))
        return sp_error_bad_data("the weights of the event %s add up to more than 63 bits hold",
                                 tally->row.event);
    tally->row.samples++;
    tally->row.weight += (int64_t)weight;
    if (stack->ending == SP_END_COMPLETE)
        tally->row.complete_samples++;
    if (stack->guessed)
        tally->row.guessed_samples++;
    if (stack->ending == SP_END_UNSAMPLED) {
        tally->row.unsampled_rows++;
        tally->row.unsampled_weight += (int64_t)weight;
    }
    if (stack->stack_id >= tally->place_by_stack.count)
        SP_TRY(sp_vector_resize(&tally->place_by_stack, stack->stack_id + 1));
    uint32_t *place = &tally->place_by_stack.items[stack->stack_id];
    if (!*place) {
        SP_TRY(sp_vector_push(&tally->stacks,
                              (struct sp_weighted_stack){.stack_id = stack->stack_id}));
        *place = (uint32_t)tally->stacks.count;
    }
    tally->stacks.items[*place - 1].weight += weight;
    tally->stacks.items[*place - 1].samples++;
    return NULL;
}

void sp_tallies_end_run(struct sp_tallies *tallies)
{
    SP_FOR_EACH (tally, &tallies->all)
        sp_vector_free(&(*tally)->place_by_stack);
}

static void empty(struct sp_tally *tally)
{
    if (tally->place_by_stack.count) {
        SP_FOR_EACH (stack, &tally->stacks)
            tally->place_by_stack.items[stack->stack_id] = 0;
    }
    sp_vector_free(&tally->stacks);
    const struct sp_event_row *row = &tally->row;
    tally->row = (struct sp_event_row){
        .event_id = row->event_id, .run_id = row->run_id, .event = row->event, .unit = row->unit};
    tally->is_stored = true;
}

struct summing {
    struct sp_catalog *catalog;
    const struct sp_tally *tally;
};

/* Gives an error. */
static void *sum(void *argument)
{
    const struct summing *summing = argument;
    const struct sp_tally *tally = summing->tally;
    return sp_catalog_sum(summing->catalog, tally->stacks.items, tally->stacks.count);
}

/* Both go through every distinct stack, when the other threads have little left to do. */
static struct sp_error *sum_and_store_stacks(struct summing summing, bool is_threaded)
{
    pthread_t thread;
    if (!is_threaded || summing.tally->stacks.count < FEWEST_STACKS_FOR_A_THREAD ||
        pthread_create(&thread, NULL, sum, &summing) != 0) {
        SP_TRY(sum(&summing));
        return sp_catalog_store_stacks(summing.catalog);
    }
    struct sp_error *error = sp_catalog_store_stacks(summing.catalog);
    void *sum_error;
    pthread_join(thread, &sum_error);
    if (!error)
        return sum_error;
    sp_error_destroy(sum_error);
    return error;
}

struct sp_error *sp_tallies_store(struct sp_tallies *tallies, struct sp_catalog *catalog,
                                  bool is_threaded)
{
    SP_FOR_EACH (entry, &tallies->all) {
        struct sp_tally *tally = *entry;
        if (tally->is_stored && !tally->stacks.count)
            continue;
        SP_TRY(sum_and_store_stacks((struct summing){catalog, tally}, is_threaded));
        SP_FOR_EACH (stack, &tally->stacks)
            if (sp_catalog_leaf_is_unnamed(catalog, stack->stack_id))
                tally->row.unnamed_samples += (int64_t)stack->samples;
        SP_TRY(sp_store_add(catalog->store, &tally->row));
        SP_TRY(sp_catalog_store_totals(catalog, tally->row.event_id));
        empty(tally);
    }
    /* A waker's stack is in no tally. */
    return sp_catalog_store_stacks(catalog);
}
