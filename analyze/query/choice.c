/* Which runs and events are shown. */
#include "analyze/query/selection_state.h"

#include "formats/base/arguments.h"
#include "formats/base/text.h"

static struct sp_error *choose_by_label(struct sp_selection *selection, const char *word)
{
    SP_AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;
    SP_TRY(sp_database_prepare(selection->database,
                               "SELECT run_id FROM labels JOIN _runs USING (run_id) "
                               "WHERE key || '=' || value = ?",
                               &statement));
    int result = sqlite3_bind_text(statement, 1, word, -1, SQLITE_STATIC);
    if (result != SQLITE_OK)
        return sp_database_error(selection->database);
    bool found = false;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        uint64_t id = (uint64_t)sqlite3_column_int64(statement, 0);
        if (id && id < selection->profile.runs.count)
            found = selection->profile.runs.items[id].selected = true;
    }
    if (result != SQLITE_DONE)
        return sp_database_error(selection->database);
    return found ? NULL : sp_no_such_run(selection, word);
}

static struct sp_error *choose_by_ids(struct sp_selection *selection, const char *word)
{
    SP_AUTO_FREE char *copy = strdup(word);
    SP_TRY_ALLOC(copy);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        uint64_t id;
        SP_TRY(sp_error_remedy(sp_parse_count("--run", item, 0, INT64_MAX, &id),
                               "it also takes KEY=VALUE, last or all"));
        if (id >= selection->profile.runs.count || !selection->profile.runs.items[id].id)
            return sp_no_such_run(selection, item);
        selection->profile.runs.items[id].selected = true;
    }
    return NULL;
}

static void choose_all_runs(struct sp_profile *profile)
{
    SP_FOR_EACH (run, &profile->runs)
        run->selected = run->id;
}

static struct sp_error *choose_named_runs(struct sp_selection *selection)
{
    struct sp_profile *profile = &selection->profile;
    SP_FOR_EACH (word, &selection->filter->runs.words) {
        if (strcmp(*word, "all") == 0)
            choose_all_runs(profile);
        else if (strcmp(*word, "last") == 0)
            profile->runs.items[profile->runs.count - 1].selected = profile->runs.count > 1;
        else
            SP_TRY(strchr(*word, '=') ? choose_by_label(selection, *word)
                                      : choose_by_ids(selection, *word));
    }
    return NULL;
}

/* The last run, or the last that has the event. */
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

static int interest(const struct sp_profile_event *event)
{
    return (event->recorded.samples ? 2 : 0) + (strcmp(event->name, "cpu") == 0);
}

/* CPU time if it was sampled, else the first event that was; of the latest run that has it. */
static const struct sp_profile_event *main_event(const struct sp_profile *profile, const char *name)
{
    const struct sp_profile_event *best = NULL;
    SP_FOR_EACH (event, &profile->events) {
        if (!sp_run_is_selected(profile, event->run_id) || (name && strcmp(event->name, name) != 0))
            continue;
        if (!best || interest(event) > interest(best) ||
            (interest(event) == interest(best) && event->run_id > best->run_id))
            best = event;
    }
    return best;
}

static struct sp_error *choose_events(struct sp_selection *selection, bool all)
{
    struct sp_profile *profile = &selection->profile;
    int64_t weight = 0, samples = 0;
    SP_FOR_EACH (event, &profile->events) {
        bool is_main = strcmp(event->name, profile->event->name) == 0;
        event->selected = sp_run_is_selected(profile, event->run_id) && (all || is_main);
        if (!event->selected)
            continue;
        if (!all && strcmp(event->unit_name, profile->event->unit_name) != 0)
            return sp_error_new("%s is in %s in run %u and in %s in run %u, which cannot be added; "
                                "choose one with --run",
                                event->name, event->unit_name, event->run_id,
                                profile->event->unit_name, profile->event->run_id);
        event->shown = event->recorded;
        weight += event->recorded.weight;
        samples += event->recorded.samples;
        if (SP_MAX(weight, samples) > SP_LARGEST_QUANTITY)
            return sp_database_damaged(selection->database, "its weights are too large to add");
    }
    return NULL;
}

static void notice_run(struct sp_selection *selection)
{
    size_t runs = 0;
    SP_FOR_EACH (run, &selection->profile.runs)
        runs += run->id != 0;
    if (runs > 1)
        sp_buffer_printf(sp_next_notice(selection), "showing run %u of %zu (--run chooses)",
                         selection->profile.run->id, runs);
}

static struct sp_error *notice_event(struct sp_selection *selection)
{
    const struct sp_profile *profile = &selection->profile;
    SP_AUTO_INTERNER struct sp_interner others = {0};
    SP_FOR_EACH (event, &profile->events) {
        uint32_t number;
        if (sp_run_is_selected(profile, event->run_id) && !event->selected &&
            event->recorded.samples)
            SP_TRY(sp_intern_string(&others, event->name, &number));
    }
    if (!others.keys.count)
        return NULL;
    struct sp_buffer *notice = sp_next_notice(selection);
    sp_buffer_text(notice, "showing event ");
    sp_append_printable(notice, profile->event->name);
    for (uint32_t i = 0; i < others.keys.count; i++) {
        sp_buffer_text(notice, i ? ", " : " (--event chooses ");
        sp_append_printable(notice, sp_interned_string(&others, i));
    }
    sp_buffer_byte(notice, ')');
    return NULL;
}

struct sp_error *sp_choose_runs_and_events(struct sp_selection *selection, enum sp_scope scope)
{
    const struct sp_filter *filter = selection->filter;
    struct sp_profile *profile = &selection->profile;
    const char *name = filter->heap_view ? "heap" : filter->event;
    if (filter->event && strcmp(filter->event, name) != 0)
        return sp_error_usage("--heap-view shows the event heap, not --event %s", filter->event);

    bool one_run =
        !filter->runs.words.count && (scope == SP_SCOPE_ONE_EVENT || scope == SP_SCOPE_ALL_EVENTS);
    if (one_run)
        choose_last_run(profile, name);
    else if (filter->runs.words.count)
        SP_TRY(choose_named_runs(selection));
    else
        choose_all_runs(profile);

    const struct sp_profile_event *event = main_event(profile, name);
    if (!event && name)
        return sp_no_such_event(selection, name);
    profile->event = event ?: profile->events.items;
    profile->run = &profile->runs.items[event ? event->run_id : 0];
    SP_FOR_EACH (run, &profile->runs) {
        if (!event && run->selected)
            profile->run = run;
    }
    bool all_events = !name && (scope == SP_SCOPE_ALL_EVENTS || scope == SP_SCOPE_EVERYTHING);
    SP_TRY(choose_events(selection, all_events));
    if (one_run)
        notice_run(selection);
    return name ? NULL : notice_event(selection);
}
