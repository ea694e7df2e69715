/* The sample iterator. */
#include "analyze/query/row.h"

struct visit {
    const struct sp_selection *selection;
    sp_sample_visitor *visitor;
    void *context;
    int64_t weight; /* so far; bounding it bounds every sum that a visitor makes */
};

static uint32_t named_thread_at(const struct sp_profile *profile, uint32_t thread_id,
                                int64_t time_ns)
{
    const struct sp_profile_thread *thread = &profile->threads.items[thread_id];
    const struct sp_profile_named_thread *names = profile->named_threads.items;
    uint32_t past = thread->first_former_name + thread->former_names;
    uint32_t low = thread->first_former_name, high = past;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (names[middle].end_ns > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low < past ? names[low].first_id : thread_id;
}

static struct sp_error *read_sample(void *context, sqlite3_stmt *statement)
{
    struct visit *visit = context;
    const struct sp_selection *selection = visit->selection;
    const struct sp_profile *profile = &selection->profile;
    struct sp_row row = {.statement = statement};
    struct sp_profile_sample sample = {.id = sp_row_amount(&row)};
    sample.event_id = sp_row_id(&row, profile->events.count);
    sample.thread_id = sp_row_id(&row, profile->threads.count);
    sample.stack_id = sp_row_id(&row, selection->has_stacks ? profile->stacks.count : UINT32_MAX);
    sample.region_id =
        sp_row_reference(&row, selection->has_regions ? profile->regions.count : UINT32_MAX);
    sample.time_ns = sp_row_integer(&row, 0);
    sample.weight = sp_row_amount(&row);
    sample.cpu = sp_row_integer(&row, SP_UNKNOWN);
    int64_t outcome = sp_row_amount(&row);
    sample.unwind = SP_MIN(outcome / 2, SP_PROFILE_UNSAMPLED);
    sample.guessed = outcome % 2;
    bool with_allocations = row.column < sqlite3_column_count(statement);
    sample.size = with_allocations ? sp_row_integer(&row, SP_UNKNOWN) : SP_UNKNOWN;
    sample.freed_ns = with_allocations ? sp_row_integer(&row, SP_UNKNOWN) : SP_UNKNOWN;

    visit->weight += sample.weight;
    const struct sp_profile_event *event = &profile->events.items[sample.event_id];
    if (row.damaged || visit->weight > SP_LARGEST_QUANTITY || !event->selected ||
        !profile->threads.items[sample.thread_id].id ||
        (selection->has_stacks && !profile->stacks.items[sample.stack_id].depth))
        return sp_database_damaged(selection->database, "a sample is malformed");
    sample.named_thread_id = named_thread_at(profile, sample.thread_id, sample.time_ns);
    return visit->visitor(visit->context, &sample);
}

struct sp_error *sp_visit_unfiltered(const struct sp_selection *selection,
                                     enum sp_sample_order order, sp_sample_visitor *visit,
                                     void *context)
{
    bool with_heap = false;
    SP_FOR_EACH (event, &selection->profile.events)
        with_heap |= event->selected && strcmp(event->name, "heap") == 0;

    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    sp_buffer_printf(&sql,
                     "SELECT sample_id, event_id, thread_id, stack_id, region_id, time_ns, weight, "
                     "cpu, outcome%s WHERE event_id IN (0",
                     with_heap ? ", size, freed_ns FROM _samples LEFT JOIN _allocations "
                                 "USING (sample_id)"
                               : " FROM _samples");
    SP_FOR_EACH (event, &selection->profile.events) {
        if (event->selected)
            sp_buffer_printf(&sql, ",%u", event->id);
    }
    sp_buffer_printf(&sql, ") ORDER BY %ssample_id",
                     order == SP_ORDER_BY_THREAD ? "thread_id, time_ns, " : "");
    SP_TRY_ALLOC(sp_buffer_string(&sql));
    struct visit state = {selection, visit, context, 0};
    return sp_database_each_row(selection->database, sp_buffer_string(&sql), read_sample, &state);
}

static bool cut_to_window(const struct sp_selection *selection, struct sp_profile_sample *sample)
{
    if (selection->filter->heap_view == SP_HEAP_VIEW_PEAK)
        return true; /* the window bounds the search for the peak instead */
    if (!selection->profile.events.items[sample->event_id].is_wait || !sample->weight)
        return sample->time_ns >= selection->from_ns && sample->time_ns < selection->to_ns;
    int64_t end_ns = SP_MIN(sample->time_ns + sample->weight, selection->to_ns);
    sample->time_ns = SP_MAX(sample->time_ns, selection->from_ns);
    if (end_ns <= sample->time_ns)
        return false;
    sample->weight = end_ns - sample->time_ns;
    return true;
}

enum sp_stage sp_sift_sample(const struct sp_selection *selection, struct sp_profile_sample *sample)
{
    if (!selection->profile.named_threads.items[sample->named_thread_id].selected)
        return SP_STAGE_THREAD;
    if (!cut_to_window(selection, sample))
        return SP_STAGE_TIME;
    if (selection->regions_within.count && !selection->regions_within.items[sample->region_id])
        return SP_STAGE_REGION;
    if (selection->samples_where.count && ((uint64_t)sample->id >= selection->samples_where.count ||
                                           !selection->samples_where.items[sample->id]))
        return SP_STAGE_WHERE;
    if (!(selection->stack_marks.items[sample->stack_id] & SP_STACK_IN_FOCUS))
        return SP_STAGE_FOCUS;
    return sp_in_heap_view(selection, sample) ? SP_STAGE_PASSED : SP_STAGE_HEAP;
}

static struct sp_error *visit_if_passed(void *context, const struct sp_profile_sample *stored)
{
    const struct visit *visit = context;
    struct sp_profile_sample sample = *stored;
    if (sp_sift_sample(visit->selection, &sample) != SP_STAGE_PASSED)
        return NULL;
    return visit->visitor(visit->context, &sample);
}

struct sp_error *sp_visit_samples(const struct sp_profile *profile, enum sp_sample_order order,
                                  sp_sample_visitor *visit, void *context)
{
    const struct sp_selection *selection = SP_CONTAINER_OF(profile, struct sp_selection, profile);
    if (!sp_filter_drops_samples(selection->filter))
        return sp_visit_unfiltered(selection, order, visit, context);
    struct visit state = {selection, visit, context, 0};
    return sp_visit_unfiltered(selection, order, visit_if_passed, &state);
}
