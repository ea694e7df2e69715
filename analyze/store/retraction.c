/* Takes a segment out of the database. SQL does all but the totals: see schema/retraction.sql. */
#include "analyze/store/totals.h"
#include "schema/schema.h"

typedef SP_VECTOR(struct sp_sample_row) sample_list;

static struct sp_error *take_sample(void *list, const void *row)
{
    return sp_vector_push((sample_list *)list, *(const struct sp_sample_row *)row);
}

/* Each of `sums` stands for the samples of one event and stack, and has their number as its id. */
static struct sp_error *subtract_totals(const struct sp_catalog *catalog, const sample_list *sums)
{
    SP_AUTO(sp_totals_destroy) struct sp_totals *totals = NULL;
    SP_TRY(sp_totals_create(catalog, &totals));
    SP_AUTO_VECTOR SP_VECTOR(struct sp_stack_weight) stacks = {0};
    for (size_t i = 0; i < sums->count; i++) {
        const struct sp_sample_row *sum = &sums->items[i];
        if (sum->stack_id < 1 || (uint64_t)sum->stack_id > catalog->stacks.keys.count)
            return sp_store_damage(SP_TABLE_SAMPLES);
        const struct sp_stack_weight negative = {(uint32_t)sum->stack_id, -(uint64_t)sum->weight,
                                                 -(uint64_t)sum->sample_id};
        SP_TRY(sp_vector_push(&stacks, negative));
        if (i + 1 < sums->count && sums->items[i + 1].event_id == sum->event_id)
            continue;
        SP_TRY(sp_totals_store(totals, sum->event_id, stacks.items, stacks.count));
        stacks.count = 0;
    }
    return NULL;
}

struct sp_error *sp_store_retract_segment(struct sp_store *store, int64_t run_id, uint32_t segment)
{
    const struct sp_sql_parameters which = {.first = run_id, .second = segment};
    if (sp_store_is_retractable(store))
        SP_TRY(sp_store_end_retractable(store, true));
    SP_TRY(sp_store_run(store, sp_schema_retraction_scope, which));

    SP_AUTO_VECTOR sample_list sums = {0};
    SP_TRY(sp_store_select(store, SP_TABLE_SAMPLES,
                           "SELECT sum(samples), 0, event_id, 0, 0, 0, sum(weight), stack_id, 0, 0"
                           " FROM retracted_stacks GROUP BY event_id, stack_id ORDER BY event_id",
                           which, take_sample, &sums));
    __attribute__((cleanup(sp_catalog_free))) struct sp_catalog catalog = {.store = store};
    SP_TRY(sp_catalog_recall(&catalog));
    SP_TRY(subtract_totals(&catalog, &sums));
    SP_TRY(sp_store_run(store, sp_schema_retraction, which));
    return sp_store_flush(store);
}
