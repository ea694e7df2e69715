#include "analyze/query/predicate.h"

#include <assert.h>

#include "analyze/query/function_set.h"
#include "analyze/query/heap_peak.h"
#include "analyze/query/process_names.h"
#include "analyze/query/row.h"

/* What a stack was like before any frame was hidden. */
struct stack_facts {
    bool in_focus, is_ignored, leaf_is_unnamed;
};

struct sp_predicate {
    struct sp_loader *loader;
    struct sp_profile *profile; /* the loader's */
    const struct sp_filter *filter;
    bool has_stacks, has_regions;

    struct sp_hiding *hiding;
    struct sp_function_set focused, ignored;

    /* By id. */
    SP_VECTOR(bool) chosen_processes;
    SP_VECTOR(struct stack_facts) stacks;

    /* By id; each is empty unless its filter is in use. */
    SP_VECTOR(bool) regions_within;
    SP_VECTOR(bool) samples_where;
    SP_VECTOR(int64_t) run_peaks_ns;
};

static bool number_matches(const struct sp_filter_numbers *wanted, int64_t value)
{
    SP_FOR_EACH (number, &wanted->numbers) {
        if (*number == value)
            return true;
    }
    return !wanted->numbers.count;
}

static bool name_matches(const struct sp_filter_words *wanted, const char *name)
{
    return !wanted->words.count || sp_filter_words_match(wanted, name);
}

static struct sp_error *match_threads(struct sp_predicate *predicate)
{
    const struct sp_filter *filter = predicate->filter;
    struct sp_profile *profile = predicate->profile;
    SP_TRY(sp_vector_resize(&predicate->chosen_processes, profile->processes.count));
    bool *chosen = predicate->chosen_processes.items;
    SP_FOR_EACH (name, &filter->processes.words)
        SP_TRY(sp_mark_processes_named(profile, *name, chosen));
    SP_FOR_EACH (process, &profile->processes) {
        bool is_named = chosen[process->id] || !filter->processes.words.count;
        chosen[process->id] = profile->runs.items[process->run_id].selected &&
                              number_matches(&filter->pids, process->pid) && is_named;
    }
    SP_FOR_EACH (named, &profile->named_threads) {
        struct sp_profile_thread *thread = &profile->threads.items[named->thread_id];
        named->selected = chosen[thread->process_id] &&
                          number_matches(&filter->tids, thread->tid) &&
                          name_matches(&filter->threads, named->name);
        if (named->selected)
            thread->selected = true;
    }
    return NULL;
}

static struct sp_error *list_column(void *text, sqlite3_stmt *row)
{
    sp_buffer_printf(text, " %s", (const char *)sqlite3_column_text(row, 0) ?: "");
    return NULL;
}

static struct sp_error *bad_condition(const struct sp_database *database)
{
    if (sqlite3_errcode(database->connection) != SQLITE_ERROR)
        return sp_database_error(database);
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_printf(&text, "--where: %s; it takes an SQL condition on the columns",
                     sqlite3_errmsg(database->connection));
    SP_TRY(sp_database_each_row(database, "SELECT name FROM pragma_table_info('samples')",
                                list_column, &text));
    SP_TRY_ALLOC(sp_buffer_string(&text));
    return sp_error_usage("%s", sp_buffer_string(&text));
}

static struct sp_error *match_conditions(struct sp_predicate *predicate)
{
    const struct sp_database *database = sp_loader_database(predicate->loader);
    size_t size;
    SP_TRY(sp_count_ids(database, "_samples", &size));
    SP_TRY(sp_vector_resize(&predicate->samples_where, size));

    /* The newline ends any comment in the condition. */
    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    sp_buffer_text(&sql, "SELECT sample_id FROM samples WHERE 1");
    SP_FOR_EACH (condition, &predicate->filter->conditions.words)
        sp_buffer_printf(&sql, " AND (%s\n)", *condition);
    SP_TRY_ALLOC(sp_buffer_string(&sql));
    SP_AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;
    const char *rest;
    if (sqlite3_prepare_v2(database->connection, sp_buffer_string(&sql), -1, &statement, &rest))
        return bad_condition(database);
    if (*rest)
        return sp_error_usage("--where takes one SQL condition, not several statements");
    for (;;) {
        int result = sqlite3_step(statement);
        if (result == SQLITE_DONE)
            return NULL;
        if (result != SQLITE_ROW)
            return bad_condition(database);
        uint64_t id = (uint64_t)sqlite3_column_int64(statement, 0);
        if (id < size)
            predicate->samples_where.items[id] = true;
    }
}

static struct sp_error *edit_stack(void *context, uint32_t stack_id, uint32_t *frame_ids,
                                   uint32_t *depth)
{
    struct sp_predicate *predicate = context;
    const struct sp_profile *profile = predicate->profile;
    SP_TRY(sp_vector_resize(&predicate->stacks, profile->stacks.count));
    struct stack_facts *facts = &predicate->stacks.items[stack_id];
    uint32_t leaf_function_id = profile->frames.items[frame_ids[0]].function_id;
    facts->leaf_is_unnamed = profile->functions.items[leaf_function_id].unnamed;
    facts->in_focus = !predicate->filter->focus.words.count;

    for (uint32_t i = 0; i < *depth; i++) {
        uint32_t function_id = profile->frames.items[frame_ids[i]].function_id;
        if (sp_function_set_holds(&predicate->focused, function_id))
            facts->in_focus = true;
        if (sp_function_set_holds(&predicate->ignored, function_id))
            facts->is_ignored = true;
    }
    return sp_hiding_edit(predicate->hiding, frame_ids, depth);
}

struct sp_error *sp_predicate_load_stacks(struct sp_predicate *predicate)
{
    if (predicate->has_stacks)
        return NULL;
    SP_TRY(sp_load_frames(predicate->loader));
    SP_TRY(sp_hiding_judge_frames(predicate->hiding));
    SP_TRY(sp_load_stacks(predicate->loader, edit_stack, predicate));
    predicate->has_stacks = true;
    return NULL;
}

/* Climbs to a region that is settled or matches, then settles the regions on the way. */
static void settle(struct sp_predicate *predicate, bool *settled, uint32_t first)
{
    const struct sp_profile_region *regions = predicate->profile->regions.items;
    const struct sp_filter_words *names = &predicate->filter->regions;
    bool *within = predicate->regions_within.items;
    uint32_t top = first;
    for (; top && !settled[top]; top = regions[top].parent_id) {
        settled[top] = true;
        within[top] = sp_filter_words_match(names, regions[top].name) ||
                      sp_filter_words_match(names, regions[top].path);
        if (within[top])
            break;
    }
    for (uint32_t id = first; within[top] && id != top; id = regions[id].parent_id)
        within[id] = true;
}

static struct sp_error *match_regions(struct sp_predicate *predicate)
{
    size_t count = predicate->profile->regions.count;
    SP_TRY(sp_vector_resize(&predicate->regions_within, count));
    SP_AUTO_FREE bool *settled = calloc(count, sizeof *settled);
    SP_TRY_ALLOC(settled);
    for (uint32_t id = 1; id < count; id++)
        settle(predicate, settled, id);
    return NULL;
}

static bool is_within_regions(const struct sp_predicate *predicate, uint32_t region_id)
{
    return !predicate->regions_within.count || predicate->regions_within.items[region_id];
}

struct sp_error *sp_predicate_load_regions(struct sp_predicate *predicate)
{
    struct sp_profile *profile = predicate->profile;
    if (predicate->has_regions)
        return NULL;
    SP_TRY(sp_load_regions(predicate->loader));
    if (predicate->filter->regions.words.count)
        SP_TRY(match_regions(predicate));
    SP_FOR_EACH (region, &profile->regions) {
        struct sp_window window = profile->runs.items[region->run_id].window;
        /* A region that takes no time is in the window if its start is. */
        bool is_past_from = region->end_ns > window.from_ns || region->start_ns >= window.from_ns;
        region->selected = profile->threads.items[region->thread_id].selected && is_past_from &&
                           region->start_ns < window.to_ns &&
                           is_within_regions(predicate, region->id);
    }
    predicate->has_regions = true;
    return NULL;
}

static struct sp_error *find_heap_peaks(struct sp_predicate *predicate)
{
    SP_TRY(sp_vector_resize(&predicate->run_peaks_ns, predicate->profile->runs.count));
    return sp_find_heap_peaks(predicate->loader, predicate->chosen_processes.items,
                              predicate->run_peaks_ns.items);
}

static struct sp_error *prepare_sample_tests(struct sp_predicate *predicate)
{
    const struct sp_filter *filter = predicate->filter;
    if (filter->conditions.words.count)
        SP_TRY(match_conditions(predicate));
    SP_TRY(sp_predicate_load_stacks(predicate));
    if (filter->regions.words.count || filter->regions_suffice)
        SP_TRY(sp_predicate_load_regions(predicate));
    if (filter->heap_view == SP_HEAP_VIEW_PEAK)
        SP_TRY(find_heap_peaks(predicate));
    return NULL;
}

struct sp_error *sp_predicate_compile(struct sp_loader *loader, const struct sp_filter *filter,
                                      struct sp_predicate **predicate)
{
    SP_AUTO(sp_predicate_destroy) struct sp_predicate *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->loader = loader;
    new->profile = sp_loader_profile(loader);
    new->filter = filter;

    SP_TRY(match_threads(new));
    SP_TRY(sp_function_set_match(&new->focused, new->profile, "--focus", &filter->focus));
    SP_TRY(sp_function_set_match(&new->ignored, new->profile, "--ignore", &filter->ignored));
    SP_TRY(sp_hiding_create(new->profile, &filter->frames, &new->hiding));
    if (sp_filter_drops_samples(filter))
        SP_TRY(prepare_sample_tests(new));
    *predicate = SP_TAKE(new);
    return NULL;
}

void sp_predicate_destroy(struct sp_predicate *predicate)
{
    if (!predicate)
        return;
    sp_vector_free(&predicate->chosen_processes);
    sp_vector_free(&predicate->stacks);
    sp_hiding_destroy(predicate->hiding);
    sp_function_set_free(&predicate->focused);
    sp_function_set_free(&predicate->ignored);
    sp_vector_free(&predicate->regions_within);
    sp_vector_free(&predicate->samples_where);
    sp_vector_free(&predicate->run_peaks_ns);
    free(predicate);
}

static bool cut_to_window(const struct sp_predicate *predicate, struct sp_profile_sample *sample)
{
    if (predicate->filter->heap_view == SP_HEAP_VIEW_PEAK)
        return true; /* the window bounds the search for the peak instead */
    const struct sp_profile *profile = predicate->profile;
    const struct sp_profile_event *event = &profile->events.items[sample->stored_event_id];
    struct sp_window window = profile->runs.items[event->run_id].window;
    if (!event->is_wait || !sample->weight)
        return sample->time_ns >= window.from_ns && sample->time_ns < window.to_ns;
    struct sp_profile_wait *wait = &sample->wait;
    int64_t multiplier = sample->weight / wait->length_ns;
    int64_t end_ns = SP_MIN(sample->time_ns + wait->length_ns, window.to_ns);
    sample->time_ns = SP_MAX(sample->time_ns, window.from_ns);
    if (end_ns <= sample->time_ns)
        return false;
    wait->length_ns = end_ns - sample->time_ns;
    sample->weight = wait->length_ns * multiplier;
    if (wait->woken_ns != SP_UNKNOWN)
        wait->woken_ns = SP_MIN(SP_MAX(wait->woken_ns, sample->time_ns), end_ns);
    return true;
}

static bool meets_conditions(const struct sp_predicate *predicate, int64_t sample_id)
{
    if (!predicate->filter->conditions.words.count)
        return true;
    return (uint64_t)sample_id < predicate->samples_where.count &&
           predicate->samples_where.items[sample_id];
}

static bool is_in_heap_view(const struct sp_predicate *predicate,
                            const struct sp_profile_sample *sample)
{
    if (predicate->filter->heap_view == SP_HEAP_VIEW_LEAKED)
        return sample->freed_ns == SP_UNKNOWN;
    if (predicate->filter->heap_view != SP_HEAP_VIEW_PEAK)
        return true;
    const struct sp_profile *profile = predicate->profile;
    int64_t peak_ns = predicate->run_peaks_ns.items[profile->events.items[sample->event_id].run_id];
    return sample->time_ns <= peak_ns && peak_ns < sp_released_ns(profile, sample);
}

enum sp_stage sp_predicate_test(const struct sp_predicate *predicate,
                                struct sp_profile_sample *sample)
{
    assert(predicate->has_stacks);
    if (!predicate->profile->named_threads.items[sample->named_thread_id].selected)
        return SP_STAGE_THREAD;
    if (!cut_to_window(predicate, sample))
        return SP_STAGE_TIME;
    if (!is_within_regions(predicate, sample->region_id))
        return SP_STAGE_REGION;
    if (!meets_conditions(predicate, sample->id))
        return SP_STAGE_WHERE;
    if (!predicate->stacks.items[sample->stack_id].in_focus)
        return SP_STAGE_FOCUS;
    if (predicate->stacks.items[sample->stack_id].is_ignored)
        return SP_STAGE_IGNORE;
    if (!is_in_heap_view(predicate, sample))
        return SP_STAGE_HEAP;
    return SP_STAGE_PASSED;
}

const struct sp_hiding *sp_predicate_hiding(const struct sp_predicate *predicate)
{
    return predicate->hiding;
}

bool sp_predicate_focuses_on(const struct sp_predicate *predicate, uint32_t function_id)
{
    return sp_function_set_holds(&predicate->focused, function_id);
}

bool sp_predicate_ignores_any(const struct sp_predicate *predicate)
{
    return predicate->ignored.count > 0;
}

bool sp_predicate_leaf_is_unnamed(const struct sp_predicate *predicate, uint32_t stack_id)
{
    assert(stack_id < predicate->stacks.count);
    return predicate->stacks.items[stack_id].leaf_is_unnamed;
}
