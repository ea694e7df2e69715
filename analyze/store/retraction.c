/* Takes a segment out of the database. SQL does all but the totals: see schema/retraction.sql. */
#include "analyze/store/stack_text.h"
#include "analyze/store/totals.h"
#include "schema/schema.h"

struct subtraction {
    struct sp_store *store;
    struct sp_summation *summation;
    int64_t last_frame_id;
    SP_VECTOR(int64_t) event_ids;
    sp_frame_list frame_ids;
    int64_t stack_id; /* whose frames those are */
};

static void free_subtraction(struct subtraction *subtraction)
{
    sp_summation_destroy(subtraction->summation);
    sp_vector_free(&subtraction->event_ids);
    sp_vector_free(&subtraction->frame_ids);
}

static struct sp_error *take_frame(void *summed, const void *row)
{
    *(struct sp_summed_frame *)summed = sp_summed_frame_of(row);
    return NULL;
}

static struct sp_error *describe_stored_frame(void *store, uint32_t id,
                                              struct sp_summed_frame *frame)
{
    return sp_store_fetch(store, SP_TABLE_FRAMES, id, take_frame, frame);
}

static struct sp_error *take_stack(void *context, const void *row)
{
    struct subtraction *subtraction = context;
    return sp_parse_stack(row, (size_t)subtraction->last_frame_id, &subtraction->frame_ids);
}

static struct sp_error *subtract_sample(void *context, const void *row)
{
    struct subtraction *subtraction = context;
    const struct sp_sample_row *sample = row;
    if (sample->weight < 0 || sample->stack_id < 1)
        return sp_store_damage(SP_TABLE_SAMPLES);
    if (sample->stack_id != subtraction->stack_id)
        SP_TRY(sp_store_fetch(subtraction->store, SP_TABLE_STACKS, sample->stack_id, take_stack,
                              subtraction));
    subtraction->stack_id = sample->stack_id;
    return sp_summation_add(subtraction->summation, subtraction->frame_ids.items,
                            subtraction->frame_ids.count,
                            (struct sp_stack_weight){.weight = -sample->weight, .samples = -1});
}

static struct sp_error *take_event(void *context, const void *row)
{
    struct subtraction *subtraction = context;
    return sp_vector_push(&subtraction->event_ids, ((const struct sp_event_row *)row)->event_id);
}

static struct sp_error *subtract_totals(struct sp_store *store)
{
    __attribute__((cleanup(free_subtraction))) struct subtraction subtraction = {.store = store};
    SP_TRY(sp_summation_create(describe_stored_frame, store, &subtraction.summation));
    SP_TRY(sp_store_last_id(store, SP_TABLE_FRAMES, &subtraction.last_frame_id));
    SP_TRY(sp_store_select(store, SP_TABLE_EVENTS,
                           "WHERE event_id IN (SELECT event_id FROM retracted_stacks)",
                           (struct sp_sql_parameters){0}, take_event, &subtraction));
    SP_FOR_EACH (event_id, &subtraction.event_ids) {
        SP_TRY(sp_store_select(store, SP_TABLE_SAMPLES,
                               "WHERE sample_id IN retracted_samples AND event_id = ?1"
                               " ORDER BY +stack_id",
                               (struct sp_sql_parameters){.first = *event_id}, subtract_sample,
                               &subtraction));
        SP_TRY(sp_store_totals(store, *event_id, subtraction.summation));
    }
    return NULL;
}

struct sp_error *sp_store_retract_segment(struct sp_store *store, int64_t run_id, uint32_t segment)
{
    const struct sp_sql_parameters which = {.first = run_id, .second = segment};
    if (sp_store_is_retractable(store))
        SP_TRY(sp_store_end_retractable(store, true));
    SP_TRY(sp_store_run(store, sp_schema_retraction_scope, which));
    SP_TRY(subtract_totals(store));
    SP_TRY(sp_store_run(store, sp_schema_retraction, which));
    return sp_store_flush(store);
}
