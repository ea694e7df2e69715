#include "analyze/query/selection.h"

#include "analyze/query/argument_scan.h"
#include "analyze/query/choice.h"
#include "analyze/query/explain.h"
#include "analyze/query/whole_waits.h"
#include "formats/base/clock.h"

struct sp_selection {
    struct sp_profile profile;
    const struct sp_filter *filter;
    struct sp_loader *loader;
    struct sp_predicate *predicate;
    struct sp_buffer notice;
    const struct sp_database *database;
    struct sp_interner argument_texts;
};

struct filtered_visit {
    const struct sp_predicate *predicate;
    sp_sample_visitor *visit;
    void *context;
};

static struct sp_error *visit_if_passed(void *context, const struct sp_profile_sample *stored)
{
    const struct filtered_visit *filtered = context;
    struct sp_profile_sample sample = *stored;
    if (sp_predicate_test(filtered->predicate, &sample) != SP_STAGE_PASSED)
        return NULL;
    return filtered->visit(filtered->context, &sample);
}

static struct sp_error *for_each_sample(const struct sp_profile *profile,
                                        enum sp_sample_order order, sp_sample_visitor *visit,
                                        void *context)
{
    const struct sp_selection *selection = SP_CONTAINER_OF(profile, struct sp_selection, profile);
    if (!sp_filter_drops_samples(selection->filter))
        return sp_read_samples(selection->loader, order, visit, context);
    struct filtered_visit filtered = {selection->predicate, visit, context};
    return sp_read_samples(selection->loader, order, visit_if_passed, &filtered);
}

static struct sp_error *for_each_argument(const struct sp_profile *profile,
                                          sp_argument_visitor *visit, void *context)
{
    struct sp_selection *selection = SP_CONTAINER_OF(profile, struct sp_selection, profile);
    return sp_scan_arguments(selection->database, profile, &selection->argument_texts, visit,
                             context);
}

static struct sp_error *for_each_in_time(const struct sp_profile *profile, bool filtered,
                                         sp_sample_visitor *visit, void *context)
{
    const struct sp_selection *selection = SP_CONTAINER_OF(profile, struct sp_selection, profile);
    struct sp_wait_joiner joiner = {.visit = visit, .context = context};
    struct filtered_visit passing = {selection->predicate, sp_wait_joiner_take, &joiner};
    if (filtered && sp_filter_drops_samples(selection->filter))
        SP_TRY(sp_read_wall_time(selection->loader, visit_if_passed, &passing));
    else
        SP_TRY(sp_read_wall_time(selection->loader, sp_wait_joiner_take, &joiner));
    return sp_wait_joiner_flush(&joiner);
}

struct sample_count {
    struct sp_selection *selection;
    bool any_sample;
    enum sp_stage furthest;
};

static void add_to_figures(struct sp_profile_figures *shown, const struct sp_profile_sample *sample,
                           bool is_unnamed)
{
    shown->samples++;
    shown->weight += sample->weight;
    if (sample->unwind == SP_PROFILE_COMPLETE)
        shown->complete_samples++;
    if (sample->guessed)
        shown->guessed_samples++;
    if (is_unnamed)
        shown->unnamed_samples++;
    if (sample->unwind == SP_PROFILE_UNSAMPLED) {
        shown->unsampled_rows++;
        shown->unsampled_weight += sample->weight;
    }
}

static struct sp_error *count_sample(void *context, const struct sp_profile_sample *stored)
{
    struct sample_count *count = context;
    struct sp_selection *selection = count->selection;
    struct sp_profile_sample sample = *stored;
    enum sp_stage stage = sp_predicate_test(selection->predicate, &sample);
    count->any_sample = true;
    count->furthest = SP_MAX(count->furthest, stage);
    if (stage != SP_STAGE_PASSED)
        return NULL;

    struct sp_profile_event *events = selection->profile.events.items;
    bool is_unnamed = sp_predicate_leaf_is_unnamed(selection->predicate, sample.stack_id);
    add_to_figures(&events[sample.event_id].shown, &sample, is_unnamed);
    if (sample.stored_event_id != sample.event_id)
        add_to_figures(&events[sample.stored_event_id].shown, &sample, is_unnamed);
    return NULL;
}

/* Replaces the events' stored figures by those of the samples that pass. */
static struct sp_error *count_samples(struct sp_selection *selection)
{
    SP_FOR_EACH (event, &selection->profile.events)
        event->shown = (struct sp_profile_figures){0};
    struct sample_count count = {.selection = selection};
    SP_TRY(sp_read_samples(selection->loader, SP_ORDER_STORED, count_sample, &count));
    if (!count.any_sample || count.furthest == SP_STAGE_PASSED || selection->filter->may_be_empty)
        return NULL;
    return sp_explain_no_samples(selection->loader, selection->filter, selection->predicate,
                                 count.furthest, &selection->notice);
}

/* The stored totals are of all samples, with all their frames or else by outer function. */
static bool stored_totals_apply(const struct sp_selection *selection, enum sp_totals_kind kind)
{
    if (sp_filter_drops_samples(selection->filter) ||
        sp_hiding_changes_totals(sp_predicate_hiding(selection->predicate)))
        return false;
    return !selection->filter->frames.no_inlines || kind == SP_TOTALS_OUTER_FUNCTIONS;
}

struct sp_error *sp_selection_totals(struct sp_selection *selection, uint32_t event_id,
                                     enum sp_totals_kind kind, struct sp_totals *totals)
{
    if (selection->filter->frames.no_inlines && kind == SP_TOTALS_FUNCTIONS)
        kind = SP_TOTALS_OUTER_FUNCTIONS;
    if (stored_totals_apply(selection, kind))
        return sp_read_stored_totals(selection->loader, event_id, kind, totals);

    SP_TRY(sp_selection_load_stacks(selection));
    SP_AUTO_FREE struct sp_stack_weight *weights = NULL;
    SP_TRY(sp_profile_sum_stacks(&selection->profile, event_id, &weights));
    return sp_totals_of_stacks(&selection->profile, weights, kind, totals);
}

static struct sp_error *profile_totals(const struct sp_profile *profile, uint32_t event_id,
                                       enum sp_totals_kind kind, struct sp_totals *totals)
{
    struct sp_selection *selection = SP_CONTAINER_OF(profile, struct sp_selection, profile);
    return sp_selection_totals(selection, event_id, kind, totals);
}

static struct sp_error *describe_filters(struct sp_selection *selection)
{
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_filter_describe(selection->filter, &text);
    selection->profile.narrowed = text.size > 0;
    selection->profile.filters = sp_loader_keep_text(selection->loader, sp_buffer_string(&text));
    SP_TRY_ALLOC(selection->profile.filters);
    return NULL;
}

static struct sp_error *place_windows(struct sp_profile *profile, const struct sp_filter *filter)
{
    bool is_all_empty = profile->run->selected;
    SP_FOR_EACH (run, &profile->runs) {
        if (!run->selected)
            continue;
        SP_TRY(sp_place_window(&filter->from, &filter->to, run, &run->window));
        if (run->window.from_ns < run->window.to_ns)
            is_all_empty = false;
    }
    if (!is_all_empty)
        return NULL;
    struct sp_window window = profile->run->window;
    return sp_error_usage("--to must be later than --from; they are %.3f s and %.3f s into the run",
                          (double)window.to_ns / SP_NS_PER_SECOND,
                          (double)window.from_ns / SP_NS_PER_SECOND);
}

static struct sp_error *compile_filter(struct sp_selection *selection, enum sp_scope scope)
{
    const struct sp_filter *filter = selection->filter;
    SP_TRY(describe_filters(selection));
    SP_TRY(sp_choose_runs_and_events(selection->loader, filter, scope, &selection->notice));
    SP_TRY(place_windows(&selection->profile, filter));
    SP_TRY(sp_load_run_notes(selection->loader));
    SP_TRY(sp_predicate_compile(selection->loader, filter, &selection->predicate));
    /* Only the frames tell whether --mine finds anything. */
    if (filter->frames.mine)
        SP_TRY(sp_selection_load_stacks(selection));
    return sp_explain_idle_options(&selection->profile, filter, selection->predicate,
                                   &selection->notice);
}

struct sp_error *sp_select(const struct sp_database *database, const struct sp_filter *filter,
                           enum sp_scope scope, struct sp_selection **selection)
{
    SP_AUTO(sp_selection_destroy) struct sp_selection *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->filter = filter;
    new->database = database;
    new->profile.for_each_argument = for_each_argument;
    new->profile.for_each_sample = for_each_sample;
    new->profile.for_each_in_time = for_each_in_time;
    new->profile.totals = profile_totals;

    SP_TRY(sp_loader_create(database, &new->profile, &new->loader));
    SP_TRY(compile_filter(new, scope));
    if (sp_filter_drops_samples(filter))
        SP_TRY(count_samples(new));
    SP_TRY_ALLOC(sp_buffer_string(&new->notice));
    *selection = SP_TAKE(new);
    return NULL;
}

void sp_selection_destroy(struct sp_selection *selection)
{
    if (!selection)
        return;
    sp_predicate_destroy(selection->predicate);
    sp_loader_destroy(selection->loader);
    sp_buffer_free(&selection->notice);
    sp_interner_free(&selection->argument_texts);
    free(selection);
}

bool sp_selection_matched_nothing(const struct sp_error *error)
{
    return error && error->errnum == SP_MATCHED_NOTHING;
}

const struct sp_profile *sp_selection_profile(const struct sp_selection *selection)
{
    return &selection->profile;
}

bool sp_selection_focuses_on(const struct sp_selection *selection, uint32_t function_id)
{
    return sp_predicate_focuses_on(selection->predicate, function_id);
}

const char *sp_selection_notice(const struct sp_selection *selection)
{
    if (!selection->notice.size)
        return NULL;
    return (const char *)selection->notice.data;
}

struct sp_error *sp_selection_load_stacks(struct sp_selection *selection)
{
    return sp_predicate_load_stacks(selection->predicate);
}

struct sp_error *sp_selection_load_regions(struct sp_selection *selection)
{
    return sp_predicate_load_regions(selection->predicate);
}
