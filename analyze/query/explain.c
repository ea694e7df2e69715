#include "analyze/query/explain.h"

#include <assert.h>

#include "analyze/query/own_code.h"
#include "formats/base/clock.h"
#include "formats/base/interner.h"
#include "formats/base/text.h"

enum {
    MOST_LISTED = 12,
    LONGEST_LISTED = 120,
};

/* Distinct names, to be listed by weight and then in order of appearance. */
struct name_list {
    struct sp_interner names;
    SP_VECTOR(int64_t) weights;
};

static void free_name_list(struct name_list *listing)
{
    sp_interner_free(&listing->names);
    sp_vector_free(&listing->weights);
}
#define AUTO_NAME_LIST __attribute__((cleanup(free_name_list)))

static struct sp_error *list(struct name_list *listing, const char *name, int64_t weight)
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

/* It uses up the weights. */
static void append_listing(struct sp_buffer *text, struct name_list *listing)
{
    size_t count = listing->weights.count;
    int64_t *weights = listing->weights.items;
    for (size_t listed = 0; listed < SP_MIN(count, MOST_LISTED); listed++) {
        uint32_t best = 0;
        for (uint32_t i = 1; i < count; i++) {
            if (weights[i] > weights[best])
                best = i;
        }
        weights[best] = -1;
        const char *name = sp_interned_string(&listing->names, best);
        if (listed)
            sp_buffer_text(text, ", ");
        sp_buffer_printf(text, "%.*s", LONGEST_LISTED, name);
        if (strlen(name) > LONGEST_LISTED)
            sp_buffer_text(text, "...");
    }
    if (count > MOST_LISTED)
        sp_buffer_printf(text, " and %zu more", count - MOST_LISTED);
    if (!count)
        sp_buffer_text(text, "none");
}

static struct sp_error *matched_nothing(const struct sp_loader *loader, struct sp_buffer *text)
{
    SP_TRY_ALLOC(sp_buffer_string(text));
    struct sp_error *error =
        sp_error_new("%s: %s", sp_loader_database(loader)->name, sp_buffer_string(text));
    if (error->kind != SP_ERROR_NO_MEMORY)
        error->errnum = SP_MATCHED_NOTHING;
    return error;
}

void sp_begin_clause(struct sp_buffer *notice)
{
    if (notice->size)
        sp_buffer_text(notice, "; ");
}

static struct sp_error *list_first_column(void *listing, sqlite3_stmt *row)
{
    return list(listing, (const char *)sqlite3_column_text(row, 0) ?: "", 0);
}

struct sp_error *sp_no_such_run(const struct sp_loader *loader, const char *word)
{
    AUTO_NAME_LIST struct name_list runs = {0};
    SP_TRY(sp_database_each_row(
        sp_loader_database(loader),
        "SELECT run_id || ' (' || coalesce((SELECT group_concat(key || '=' || value, ' ') "
        "FROM labels l WHERE l.run_id = r.run_id), command, source, '') || ')' FROM _runs r",
        list_first_column, &runs));
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_printf(&text, "no run matches --run %s; the runs are: ", word);
    append_listing(&text, &runs);
    return matched_nothing(loader, &text);
}

struct sp_error *sp_no_such_event(const struct sp_loader *loader, const char *name)
{
    AUTO_NAME_LIST struct name_list events = {0};
    const struct sp_profile *profile = sp_loader_profile(loader);
    SP_FOR_EACH (event, &profile->events) {
        if (profile->runs.items[event->run_id].selected)
            SP_TRY(list(&events, event->name, 0));
    }
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_printf(&text, "the event %s was not recorded", name);
    if (strcmp(name, "heap") == 0 || strcmp(name, "off-cpu") == 0)
        sp_buffer_printf(&text, " (it needs sp-rec --%s)", name);
    if (strcmp(name, "wall") == 0)
        sp_buffer_text(&text, " (it needs sp-rec --off-cpu)");
    sp_buffer_text(&text, "; the events are: ");
    append_listing(&text, &events);
    return matched_nothing(loader, &text);
}

static struct sp_error *explain_no_modules(const struct sp_profile *profile,
                                           struct sp_buffer *notice)
{
    AUTO_NAME_LIST struct name_list modules = {0};
    SP_FOR_EACH (module, &profile->modules) {
        if (module->id)
            SP_TRY(list(&modules, module->name, 0));
    }
    sp_begin_clause(notice);
    sp_buffer_text(notice, "--hide-module matches nothing: the modules are ");
    append_listing(notice, &modules);
    return NULL;
}

static struct sp_error *explain_no_own_code(const struct sp_profile *profile,
                                            struct sp_buffer *notice)
{
    AUTO_NAME_LIST struct name_list directories = {0};
    SP_FOR_EACH (function, &profile->functions) {
        const char *path = profile->files.items[function->file_id];
        if (!path || sp_is_library_source(path))
            path = profile->modules.items[function->module_id].path;
        if (!path || !strchr(path, '/'))
            continue;
        SP_AUTO_FREE char *directory = strndup(path, (size_t)(sp_base_name(path) - path));
        SP_TRY(list(&directories, directory, 1));
    }
    sp_begin_clause(notice);
    sp_buffer_text(notice, "--mine finds no code of yours; --mine=DIR says where it is, and the "
                           "sources and binaries are in: ");
    append_listing(notice, &directories);
    return NULL;
}

struct sp_error *sp_explain_idle_options(const struct sp_profile *profile,
                                         const struct sp_filter *filter,
                                         const struct sp_predicate *predicate,
                                         struct sp_buffer *notice)
{
    struct sp_hiding_matches matches = sp_hiding_matches_of(sp_predicate_hiding(predicate));
    if (filter->ignored.words.count && !sp_predicate_ignores_any(predicate)) {
        sp_begin_clause(notice);
        sp_buffer_text(notice, "--ignore matches no function");
    }
    if (filter->frames.hidden_functions.words.count && !matches.functions) {
        sp_begin_clause(notice);
        sp_buffer_text(notice, "--hide matches no function");
    }
    if (filter->frames.hidden_modules.words.count && !matches.modules)
        SP_TRY(explain_no_modules(profile, notice));
    if (filter->frames.mine && !matches.own_code)
        SP_TRY(explain_no_own_code(profile, notice));
    return NULL;
}

/* The samples that failed one test. */
struct rejected_samples {
    const struct sp_profile *profile;
    const struct sp_filter *filter;
    const struct sp_predicate *predicate;
    enum sp_stage stage;
    int64_t count, first_ns, last_ns;
    struct name_list names; /* what they have instead of what the test asks for */
    struct sp_buffer name;
};

static void free_rejected(struct rejected_samples *rejected)
{
    free_name_list(&rejected->names);
    sp_buffer_free(&rejected->name);
}

/* Names the thread, the process or both, as the filter does. */
static void name_thread(struct rejected_samples *rejected, const struct sp_profile_sample *sample)
{
    const struct sp_filter *filter = rejected->filter;
    const struct sp_profile *profile = rejected->profile;
    bool by_thread = filter->tids.numbers.count || filter->threads.words.count;
    bool by_process = filter->pids.numbers.count || filter->processes.words.count;
    if (by_thread)
        sp_buffer_printf(&rejected->name, "%s (tid %lld)",
                         profile->named_threads.items[sample->named_thread_id].name ?: "?",
                         (long long)profile->threads.items[sample->thread_id].tid);
    if (by_thread && by_process)
        sp_buffer_text(&rejected->name, " of ");
    if (by_process) {
        const struct sp_profile_process *process =
            sp_profile_process_of(profile, sample->thread_id);
        sp_buffer_printf(&rejected->name, "%s (pid %lld)", process->name ?: "?",
                         (long long)process->pid);
    }
}

static struct sp_error *note_rejected(void *context, const struct sp_profile_sample *stored)
{
    struct rejected_samples *rejected = context;
    const struct sp_profile *profile = rejected->profile;
    struct sp_profile_sample sample = *stored;
    if (sp_predicate_test(rejected->predicate, &sample) != rejected->stage)
        return NULL;
    rejected->count++;
    rejected->first_ns = SP_MIN(rejected->first_ns, stored->time_ns);
    rejected->last_ns = SP_MAX(rejected->last_ns, stored->time_ns);

    rejected->name.size = 0;
    if (rejected->stage == SP_STAGE_THREAD) {
        name_thread(rejected, &sample);
    } else if (rejected->stage == SP_STAGE_REGION) {
        sp_buffer_text(&rejected->name, profile->regions.items[sample.region_id].path ?: "");
    } else if (rejected->stage == SP_STAGE_FOCUS || rejected->stage == SP_STAGE_IGNORE) {
        uint32_t leaf = sp_profile_frame_at(profile, sample.stack_id, 0)->function_id;
        sp_buffer_text(&rejected->name, profile->functions.items[leaf].name);
    }
    if (!rejected->name.size)
        return sp_buffer_check(&rejected->name);
    return list(&rejected->names, sp_buffer_string(&rejected->name), 1);
}

static bool any_region_is_selected(const struct sp_profile *profile)
{
    SP_FOR_EACH (region, &profile->regions) {
        if (region->id && region->selected)
            return true;
    }
    return false;
}

/* A time of day that misses is often of another zone, which the offset shows. */
static void describe_clock_times(const struct rejected_samples *rejected, struct sp_buffer *text)
{
    if (!sp_is_clock_time(&rejected->filter->from) && !sp_is_clock_time(&rejected->filter->to))
        return;
    const struct sp_profile_run *run = rejected->profile->run;
    sp_buffer_printf(text, " (%s to %s)", sp_local_time_at(run, rejected->first_ns, 3).rfc_3339,
                     sp_local_time_at(run, rejected->last_ns, 3).rfc_3339);
}

static void describe_rejected(struct rejected_samples *rejected, struct sp_buffer *text)
{
    static const char *const tests[] = {
        [SP_STAGE_THREAD] = "these filters", [SP_STAGE_TIME] = "the time window",
        [SP_STAGE_REGION] = "--region",      [SP_STAGE_WHERE] = "--where",
        [SP_STAGE_FOCUS] = "--focus",        [SP_STAGE_IGNORE] = "--ignore",
    };
    assert(rejected->stage < SP_COUNT_OF(tests));
    sp_buffer_printf(text, "; before %s there are %lld", tests[rejected->stage],
                     (long long)rejected->count);
    bool by_region = rejected->stage == SP_STAGE_REGION;
    bool has_names = rejected->names.weights.count > 0;
    if (by_region && any_region_is_selected(rejected->profile)) {
        sp_buffer_text(text, sp_run_has_sums(rejected->profile->run)
                                 ? ", none known to be in the region; see 'sp-analyze info'"
                                 : ", none in the region, whose durations 'top --by region' shows");
    } else if (by_region && !has_names) {
        sp_buffer_text(text, ", none in a region (regions need sp-rec --regions)");
    } else if (has_names) {
        sp_buffer_text(text, by_region ? ", in the regions: " : ", in: ");
        append_listing(text, &rejected->names);
    } else {
        sp_buffer_printf(text, ", from %.3f s to %.3f s",
                         (double)rejected->first_ns / SP_NS_PER_SECOND,
                         (double)rejected->last_ns / SP_NS_PER_SECOND);
        describe_clock_times(rejected, text);
    }
}

struct sp_error *sp_explain_no_samples(const struct sp_loader *loader,
                                       const struct sp_filter *filter,
                                       const struct sp_predicate *predicate, enum sp_stage furthest,
                                       struct sp_buffer *notice)
{
    const struct sp_profile *profile = sp_loader_profile(loader);
    if (furthest == SP_STAGE_HEAP) {
        sp_begin_clause(notice);
        if (filter->heap_view == SP_HEAP_VIEW_LEAKED)
            sp_buffer_text(notice, "no sampled allocation leaked");
        else
            sp_buffer_text(notice, "no sampled allocation was live at the peak");
        return NULL;
    }
    if (furthest <= SP_STAGE_REGION && filter->regions_suffice && any_region_is_selected(profile))
        return NULL;

    __attribute__((cleanup(free_rejected))) struct rejected_samples rejected = {
        .profile = profile,
        .filter = filter,
        .predicate = predicate,
        .stage = furthest,
        .first_ns = INT64_MAX,
        .last_ns = INT64_MIN,
    };
    SP_TRY(sp_read_samples(loader, SP_ORDER_STORED, note_rejected, &rejected));
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_printf(&text, "no sample matches %s", profile->filters);
    describe_rejected(&rejected, &text);
    if (notice->size) {
        sp_begin_clause(&text);
        sp_buffer_append(&text, notice->data, notice->size);
    }
    return matched_nothing(loader, &text);
}
