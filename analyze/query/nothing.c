/* When a filter matches nothing, these say what there is. */
#include <errno.h>

#include "analyze/query/selection_state.h"
#include "formats/base/clock.h"
#include "formats/base/text.h"

enum {
    MOST_LISTED = 12,
    LONGEST_LISTED = 120,
};

/* Distinct names, to be listed by weight and then in order of appearance. */
struct listing {
    struct sp_interner names;
    SP_VECTOR(int64_t) weights;
};

static void free_listing(struct listing *listing)
{
    sp_interner_free(&listing->names);
    sp_vector_free(&listing->weights);
}
#define AUTO_LISTING __attribute__((cleanup(free_listing)))

static struct sp_error *list(struct listing *listing, const char *name, int64_t weight)
{
    uint32_t number;
    SP_TRY_ALLOC(name);
    SP_AUTO_BUFFER struct sp_buffer printable = {0};
    sp_append_printable(&printable, name);
    SP_TRY_ALLOC(sp_buffer_string(&printable));
    SP_TRY(sp_intern_string(&listing->names, sp_buffer_string(&printable), &number));
    SP_TRY(sp_vector_resize(&listing->weights, listing->names.keys.count));
    listing->weights.items[number] += weight;
    return NULL;
}

static void append_listing(struct sp_buffer *text, struct listing *listing)
{
    size_t count = listing->weights.count;
    int64_t *weights = listing->weights.items;
    for (size_t listed = 0; listed < SP_MIN(count, MOST_LISTED); listed++) {
        uint32_t best = 0;
        for (uint32_t i = 1; i < count; i++)
            best = weights[i] > weights[best] ? i : best;
        weights[best] = -1;
        const char *name = sp_interned_string(&listing->names, best);
        sp_buffer_printf(text, "%s%.*s%s", listed ? ", " : "", LONGEST_LISTED, name,
                         strlen(name) > LONGEST_LISTED ? "..." : "");
    }
    if (count > MOST_LISTED)
        sp_buffer_printf(text, " and %zu more", count - MOST_LISTED);
    if (!count)
        sp_buffer_text(text, "none");
}

static struct sp_error *matched_nothing(const struct sp_selection *selection,
                                        struct sp_buffer *text)
{
    SP_TRY_ALLOC(sp_buffer_string(text));
    struct sp_error *error =
        sp_error_new("%s: %s", selection->database->name, sp_buffer_string(text));
    if (error->kind != SP_ERROR_NO_MEMORY)
        error->errnum = ENODATA;
    return error;
}

bool sp_selection_matched_nothing(const struct sp_error *error)
{
    return error && error->errnum == ENODATA;
}

static struct sp_error *list_first_column(void *listing, sqlite3_stmt *row)
{
    return list(listing, (const char *)sqlite3_column_text(row, 0) ?: "", 0);
}

struct sp_error *sp_no_such_run(const struct sp_selection *selection, const char *word)
{
    AUTO_LISTING struct listing runs = {0};
    SP_TRY(sp_database_each_row(
        selection->database,
        "SELECT run_id || ' (' || coalesce((SELECT group_concat(key || '=' || value, ' ') "
        "FROM labels l WHERE l.run_id = r.run_id), command, source, '') || ')' FROM _runs r",
        list_first_column, &runs));
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_printf(&text, "no run matches --run %s; the runs are: ", word);
    append_listing(&text, &runs);
    return matched_nothing(selection, &text);
}

struct sp_error *sp_no_such_event(const struct sp_selection *selection, const char *name)
{
    AUTO_LISTING struct listing events = {0};
    SP_FOR_EACH (event, &selection->profile.events) {
        if (sp_run_is_selected(&selection->profile, event->run_id))
            SP_TRY(list(&events, event->name, 0));
    }
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_printf(&text, "the event %s was not recorded", name);
    if (strcmp(name, "heap") == 0 || strcmp(name, "off-cpu") == 0)
        sp_buffer_printf(&text, " (it needs sp-rec --%s)", name);
    sp_buffer_text(&text, "; the events are: ");
    append_listing(&text, &events);
    return matched_nothing(selection, &text);
}

struct sp_error *sp_list_modules(const struct sp_selection *selection, struct sp_buffer *text)
{
    AUTO_LISTING struct listing modules = {0};
    SP_FOR_EACH (module, &selection->profile.modules) {
        if (module->id)
            SP_TRY(list(&modules, module->name, 0));
    }
    append_listing(text, &modules);
    return NULL;
}

/* What is known of the samples that fell at one stage. */
struct survey {
    const struct sp_selection *selection;
    enum sp_stage stage;
    int64_t samples, first_ns, last_ns;
    struct listing listing;
    struct sp_buffer name;
};

static void name_thread(struct survey *survey, const struct sp_profile_sample *sample)
{
    uint32_t thread_id = sample->thread_id;
    const struct sp_filter *filter = survey->selection->filter;
    const struct sp_profile *profile = &survey->selection->profile;
    const struct sp_profile_thread *thread = &profile->threads.items[thread_id];
    const struct sp_profile_process *process = sp_profile_process_of(profile, thread_id);
    bool by_thread = filter->tids.numbers.count || filter->threads.words.count;
    if (by_thread)
        sp_buffer_printf(&survey->name, "%s (tid %lld)",
                         profile->named_threads.items[sample->named_thread_id].name ?: "?",
                         (long long)thread->tid);
    if (filter->pids.numbers.count || filter->processes.words.count)
        sp_buffer_printf(&survey->name, "%s%s (pid %lld)", by_thread ? " of " : "",
                         process->name ?: "?", (long long)process->pid);
}

static struct sp_error *survey_sample(void *context, const struct sp_profile_sample *stored)
{
    struct survey *survey = context;
    const struct sp_profile *profile = &survey->selection->profile;
    struct sp_profile_sample sample = *stored;
    if (sp_sift_sample(survey->selection, &sample) != survey->stage)
        return NULL;
    survey->samples++;
    survey->first_ns = SP_MIN(survey->first_ns, stored->time_ns);
    survey->last_ns = SP_MAX(survey->last_ns, stored->time_ns);
    survey->name.size = 0;
    if (survey->stage == SP_STAGE_THREAD)
        name_thread(survey, &sample);
    if (survey->stage == SP_STAGE_REGION)
        sp_buffer_text(&survey->name, profile->regions.items[sample.region_id].path ?: "");
    if (survey->stage == SP_STAGE_FOCUS) {
        uint32_t leaf = sp_profile_frame_at(profile, sample.stack_id, 0)->function_id;
        sp_buffer_text(&survey->name, profile->functions.items[leaf].name);
    }
    return survey->name.size ? list(&survey->listing, sp_buffer_string(&survey->name), 1) : NULL;
}

static void explain(struct survey *survey, struct sp_buffer *text)
{
    static const char *const filters[] = {"these filters", "the time window", "--region", "--where",
                                          "--focus"};
    sp_buffer_printf(text, "; before %s there are %lld", filters[survey->stage],
                     (long long)survey->samples);
    if (survey->stage == SP_STAGE_REGION && sp_any_region_selected(survey->selection)) {
        sp_buffer_text(text, ", none in the region, whose durations 'top --by region' shows");
    } else if (survey->stage == SP_STAGE_REGION && !survey->listing.weights.count) {
        sp_buffer_text(text, ", none in a region (regions need sp-rec --regions)");
    } else if (survey->listing.weights.count) {
        sp_buffer_text(text, survey->stage == SP_STAGE_REGION ? ", in the regions: " : ", in: ");
        append_listing(text, &survey->listing);
    } else {
        sp_buffer_printf(text, ", from %.3f s to %.3f s",
                         (double)survey->first_ns / SP_NS_PER_SECOND,
                         (double)survey->last_ns / SP_NS_PER_SECOND);
    }
}

struct sp_error *sp_no_sample_passed(struct sp_selection *selection, enum sp_stage stage)
{
    struct survey survey = {
        .selection = selection, .stage = stage, .first_ns = INT64_MAX, .last_ns = INT64_MIN};
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    struct sp_error *error =
        sp_visit_unfiltered(selection, SP_ORDER_STORED, survey_sample, &survey);
    sp_buffer_printf(&text, "no sample matches %s", selection->profile.filters);
    explain(&survey, &text);
    if (selection->notice.size)
        sp_buffer_printf(&text, "; %s", sp_buffer_string(&selection->notice) ?: "");
    free_listing(&survey.listing);
    sp_buffer_free(&survey.name);
    return error ?: matched_nothing(selection, &text);
}
