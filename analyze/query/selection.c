#include "analyze/query/row.h"

struct sp_buffer *sp_next_notice(struct sp_selection *selection)
{
    if (selection->notice.size)
        sp_buffer_text(&selection->notice, "; ");
    return &selection->notice;
}

static struct sp_error *describe_filters(struct sp_selection *selection)
{
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_filter_describe(selection->filter, &text);
    selection->profile.narrowed = text.size;
    SP_TRY_ALLOC(selection->profile.filters = sp_keep_text(selection, sp_buffer_string(&text)));
    return NULL;
}

struct census {
    struct sp_selection *selection;
    bool any_sample;
    enum sp_stage furthest;
};

static struct sp_error *count_sample(void *context, const struct sp_profile_sample *stored)
{
    struct census *census = context;
    struct sp_selection *selection = census->selection;
    struct sp_profile_sample sample = *stored;
    enum sp_stage stage = sp_sift_sample(selection, &sample);
    census->any_sample = true;
    census->furthest = SP_MAX(census->furthest, stage);
    if (stage != SP_STAGE_PASSED)
        return NULL;
    struct sp_profile_figures *shown = &selection->profile.events.items[sample.event_id].shown;
    shown->samples++;
    shown->weight += sample.weight;
    shown->complete_samples += sample.unwind == SP_PROFILE_COMPLETE;
    shown->guessed_samples += sample.guessed;
    if (sample.unwind == SP_PROFILE_UNSAMPLED) {
        shown->unsampled_rows++;
        shown->unsampled_weight += sample.weight;
    }
    shown->unnamed_samples += !!(selection->stack_marks.items[sample.stack_id] & SP_STACK_UNNAMED);
    return NULL;
}

/* That nothing leaked, or that a timed region was never sampled, is an answer and no error. */
static struct sp_error *explain_emptiness(struct sp_selection *selection, enum sp_stage furthest)
{
    const struct sp_filter *filter = selection->filter;
    if (furthest == SP_STAGE_HEAP) {
        sp_buffer_text(sp_next_notice(selection),
                       filter->heap_view == SP_HEAP_VIEW_LEAKED
                           ? "no sampled allocation leaked"
                           : "no sampled allocation was live at the peak");
        return NULL;
    }
    if (furthest <= SP_STAGE_REGION && filter->regions_suffice && sp_any_region_selected(selection))
        return NULL;
    return sp_no_sample_passed(selection, furthest);
}

static struct sp_error *apply_sample_filters(struct sp_selection *selection)
{
    SP_TRY(sp_match_conditions(selection));
    SP_TRY(sp_selection_load_stacks(selection));
    if (selection->filter->regions.words.count || selection->filter->regions_suffice)
        SP_TRY(sp_selection_load_regions(selection));
    if (selection->filter->heap_view == SP_HEAP_VIEW_PEAK)
        SP_TRY(sp_find_heap_peaks(selection));

    SP_FOR_EACH (event, &selection->profile.events)
        event->shown = (struct sp_profile_figures){0};
    struct census census = {.selection = selection};
    SP_TRY(sp_visit_unfiltered(selection, SP_ORDER_STORED, count_sample, &census));
    if (census.any_sample && census.furthest != SP_STAGE_PASSED)
        return explain_emptiness(selection, census.furthest);
    return NULL;
}

static struct sp_error *profile_totals(const struct sp_profile *profile, uint32_t event_id,
                                       enum sp_totals_kind kind, struct sp_totals *totals)
{
    return sp_selection_totals(SP_CONTAINER_OF(profile, struct sp_selection, profile), event_id,
                               kind, totals);
}

struct sp_error *sp_select(const struct sp_database *database, const struct sp_filter *filter,
                           enum sp_scope scope, struct sp_selection **selection)
{
    SP_AUTO(sp_selection_destroy) struct sp_selection *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->database = database;
    new->filter = filter;
    new->from_ns = filter->has_from ? filter->from_ns : INT64_MIN;
    new->to_ns = filter->has_to ? filter->to_ns : INT64_MAX;
    new->profile.for_each_sample = sp_visit_samples;
    new->profile.totals = profile_totals;
    if (new->from_ns >= new->to_ns)
        return sp_error_usage("--to must be later than --from");

    SP_TRY(describe_filters(new));
    SP_TRY(sp_load_tables(new));
    SP_TRY(sp_choose_runs_and_events(new, scope));
    SP_TRY(sp_load_run_notes(new));
    sp_match_threads(new);
    SP_TRY(sp_match_code(new));
    if (sp_filter_drops_samples(filter))
        SP_TRY(apply_sample_filters(new));
    SP_TRY_ALLOC(sp_buffer_string(&new->notice));
    *selection = SP_TAKE(new);
    return NULL;
}

const struct sp_profile *sp_selection_profile(const struct sp_selection *selection)
{
    return &selection->profile;
}

const char *sp_selection_notice(const struct sp_selection *selection)
{
    return selection->notice.size ? (const char *)selection->notice.data : NULL;
}

void sp_selection_destroy(struct sp_selection *selection)
{
    if (!selection)
        return;
    struct sp_profile *profile = &selection->profile;
    sp_vector_free(&profile->runs);
    sp_vector_free(&profile->events);
    sp_vector_free(&profile->processes);
    sp_vector_free(&profile->threads);
    sp_vector_free(&profile->named_threads);
    sp_vector_free(&profile->modules);
    sp_vector_free(&profile->files);
    sp_vector_free(&profile->functions);
    sp_vector_free(&profile->frames);
    sp_vector_free(&profile->stacks);
    sp_vector_free(&profile->regions);
    sp_vector_free(&profile->labels);
    sp_vector_free(&profile->diagnostics);
    sp_vector_free(&profile->gaps);
    sp_vector_free(&selection->hidden_modules);
    sp_vector_free(&selection->focused_functions);
    sp_vector_free(&selection->regions_within);
    sp_vector_free(&selection->samples_where);
    sp_vector_free(&selection->run_peaks_ns);
    sp_vector_free(&selection->stack_marks);
    sp_interner_free(&selection->texts);
    sp_arena_free(&selection->stack_storage);
    sp_buffer_free(&selection->notice);
    free(selection);
}
