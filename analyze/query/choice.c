#include "analyze/query/choice.h"

#include "analyze/query/explain.h"
#include "analyze/query/row.h"
#include "analyze/query/wall.h"
#include "formats/base/arguments.h"
#include "formats/base/text.h"

static struct sp_error *choose_by_label(struct sp_loader *loader, const char *word)
{
    const struct sp_database *database = sp_loader_database(loader);
    struct sp_profile *profile = sp_loader_profile(loader);
    SP_AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;
    SP_TRY(sp_database_prepare(database,
                               "SELECT run_id FROM labels JOIN _runs USING (run_id) "
                               "WHERE key || '=' || value = ?",
                               &statement));
    if (sqlite3_bind_text(statement, 1, word, -1, SQLITE_STATIC) != SQLITE_OK)
        return sp_database_error(database);
    bool found = false;
    for (;;) {
        int result = sqlite3_step(statement);
        if (result == SQLITE_DONE)
            break;
        if (result != SQLITE_ROW)
            return sp_database_error(database);
        uint64_t id = (uint64_t)sqlite3_column_int64(statement, 0);
        if (id && id < profile->runs.count) {
            profile->runs.items[id].selected = true;
            found = true;
        }
    }
    if (!found)
        return sp_no_such_run(loader, word);
    return NULL;
}

static struct sp_error *choose_by_ids(struct sp_loader *loader, const char *word)
{
    struct sp_profile *profile = sp_loader_profile(loader);
    SP_AUTO_FREE char *copy = strdup(word);
    SP_TRY_ALLOC(copy);
    for (char *rest = copy; rest;) {
        const char *item = strsep(&rest, ",");
        uint64_t id;
        SP_TRY(sp_error_remedy(sp_parse_count("--run", item, 0, INT64_MAX, &id),
                               "it also takes KEY=VALUE, last or all"));
        if (id >= profile->runs.count || !profile->runs.items[id].id)
            return sp_no_such_run(loader, item);
        profile->runs.items[id].selected = true;
    }
    return NULL;
}

static void choose_all_runs(struct sp_profile *profile)
{
    SP_FOR_EACH (run, &profile->runs)
        run->selected = run->id != 0;
}

static struct sp_error *choose_named_runs(struct sp_loader *loader, const struct sp_filter *filter)
{
    struct sp_profile *profile = sp_loader_profile(loader);
    SP_FOR_EACH (word, &filter->runs.words) {
        if (strcmp(*word, "all") == 0)
            choose_all_runs(profile);
        else if (strcmp(*word, "last") == 0)
            profile->runs.items[profile->runs.count - 1].selected = profile->runs.count > 1;
        else if (strchr(*word, '='))
            SP_TRY(choose_by_label(loader, *word));
        else
            SP_TRY(choose_by_ids(loader, *word));
    }
    return NULL;
}

/* The last run, or the last that has the event. If none has it, all, for the error to describe. */
static void choose_last_run(struct sp_profile *profile, const char *event_name)
{
    uint32_t last = event_name ? 0 : (uint32_t)profile->runs.count - 1;
    SP_FOR_EACH (event, &profile->events) {
        if (event_name && strcmp(event->name, event_name) == 0)
            last = SP_MAX(last, event->run_id);
    }
    SP_FOR_EACH (run, &profile->runs)
        run->selected = run->id && (run->id == last || !last);
}

static bool is_more_interesting(const struct sp_profile_event *a, const struct sp_profile_event *b)
{
    bool a_has_samples = a->recorded.samples > 0, b_has_samples = b->recorded.samples > 0;
    if (a_has_samples != b_has_samples)
        return a_has_samples;
    bool a_is_cpu = strcmp(a->name, "cpu") == 0, b_is_cpu = strcmp(b->name, "cpu") == 0;
    if (a_is_cpu != b_is_cpu)
        return a_is_cpu;
    return a->run_id > b->run_id;
}

/* CPU time if it was sampled, else the first event that was; of the latest run that has it. */
static const struct sp_profile_event *main_event(const struct sp_profile *profile, const char *name)
{
    const struct sp_profile_event *best = NULL;
    SP_FOR_EACH (event, &profile->events) {
        if (!profile->runs.items[event->run_id].selected ||
            (name && strcmp(event->name, name) != 0))
            continue;
        if (!best || is_more_interesting(event, best))
            best = event;
    }
    return best;
}

static struct sp_error *choose_events(struct sp_loader *loader, bool all)
{
    struct sp_profile *profile = sp_loader_profile(loader);
    int64_t weight = 0, samples = 0;
    SP_FOR_EACH (event, &profile->events) {
        bool is_main = strcmp(event->name, profile->event->name) == 0;
        event->selected = profile->runs.items[event->run_id].selected && (all || is_main);
        event->shown = event->recorded;
        if (!event->selected)
            continue;
        if (!all && strcmp(event->unit_name, profile->event->unit_name) != 0)
            return sp_error_new("%s is in %s in run %u and in %s in run %u, which cannot be added; "
                                "choose one with --run",
                                event->name, event->unit_name, event->run_id,
                                profile->event->unit_name, profile->event->run_id);
        weight += event->recorded.weight;
        samples += event->recorded.samples;
        if (SP_MAX(weight, samples) > SP_LARGEST_QUANTITY)
            return sp_database_damaged(sp_loader_database(loader),
                                       "its weights are too large to add");
    }
    return NULL;
}

/* What lists the database's events keeps the parts of `wall` apart, as the views do. */
static void choose_parts_of_wall(struct sp_profile *profile)
{
    SP_FOR_EACH (event, &profile->events) {
        if (event->is_wall)
            continue;
        event->selected = profile->events.items[event->whole_id].selected;
        event->whole_id = 0;
        if (event->selected && event->run_id == profile->run->id && profile->event->is_wall)
            profile->event = event;
    }
    while (profile->events.items[profile->events.count - 1].is_wall)
        profile->events.count--;
}

static void notice_run(const struct sp_profile *profile, struct sp_buffer *notice)
{
    size_t runs = 0;
    SP_FOR_EACH (run, &profile->runs) {
        if (run->id)
            runs++;
    }
    if (runs > 1) {
        sp_begin_clause(notice);
        sp_buffer_printf(notice, "showing run %u of %zu (--run chooses)", profile->run->id, runs);
    }
}

static struct sp_error *notice_event(const struct sp_profile *profile, struct sp_buffer *notice)
{
    SP_AUTO_INTERNER struct sp_interner others = {0};
    SP_FOR_EACH (event, &profile->events) {
        uint32_t number;
        if (profile->runs.items[event->run_id].selected && !event->selected &&
            event->recorded.samples)
            SP_TRY(sp_intern_string(&others, event->name, &number));
    }
    if (!others.keys.count)
        return NULL;
    sp_begin_clause(notice);
    sp_buffer_text(notice, "showing event ");
    sp_append_printable(notice, profile->event->name);
    for (uint32_t i = 0; i < others.keys.count; i++) {
        sp_buffer_text(notice, i ? ", " : " (--event chooses ");
        sp_append_printable(notice, sp_interned_string(&others, i));
    }
    sp_buffer_byte(notice, ')');
    return NULL;
}

/* Without an event, the main run is the last that is selected. */
static void set_main_event(struct sp_profile *profile, const struct sp_profile_event *event)
{
    if (event) {
        profile->event = event;
        profile->run = &profile->runs.items[event->run_id];
        return;
    }
    profile->event = &profile->events.items[0];
    profile->run = &profile->runs.items[0];
    SP_FOR_EACH (run, &profile->runs) {
        if (run->selected)
            profile->run = run;
    }
}

struct sp_error *sp_choose_runs_and_events(struct sp_loader *loader, const struct sp_filter *filter,
                                           enum sp_scope scope, struct sp_buffer *notice)
{
    struct sp_profile *profile = sp_loader_profile(loader);
    const char *name = filter->event;
    if (filter->heap_view != SP_HEAP_VIEW_UNSET) {
        if (name && strcmp(name, "heap") != 0)
            return sp_error_usage("--heap-view shows the event heap, not --event %s", name);
        name = "heap";
    }

    bool is_wall = name && strcmp(name, "wall") == 0;
    if (is_wall)
        SP_TRY(sp_add_wall_events(profile));

    bool one_run =
        !filter->runs.words.count && (scope == SP_SCOPE_ONE_EVENT || scope == SP_SCOPE_ALL_EVENTS);
    if (one_run)
        choose_last_run(profile, name);
    else if (filter->runs.words.count)
        SP_TRY(choose_named_runs(loader, filter));
    else
        choose_all_runs(profile);

    const struct sp_profile_event *event = main_event(profile, name);
    if (!event && name)
        return sp_no_such_event(loader, name);
    set_main_event(profile, event);
    bool all_events = !name && (scope == SP_SCOPE_ALL_EVENTS || scope == SP_SCOPE_EVERYTHING);
    SP_TRY(choose_events(loader, all_events));
    if (is_wall && scope == SP_SCOPE_EVERYTHING)
        choose_parts_of_wall(profile);

    if (one_run)
        notice_run(profile, notice);
    if (!name)
        SP_TRY(notice_event(profile, notice));
    return NULL;
}
