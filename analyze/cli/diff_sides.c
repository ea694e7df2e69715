#include "analyze/cli/diff_sides.h"

#include "analyze/cli/commands.h"
#include "analyze/store/sqlite_file.h"

static struct sp_error *visit_nothing(const struct sp_profile *profile, enum sp_sample_order order,
                                      sp_sample_visitor *visit, void *context)
{
    (void)profile, (void)order, (void)visit, (void)context;
    return NULL;
}

static bool window_meets_a_run(const struct sp_profile *profile)
{
    SP_FOR_EACH (run, &profile->runs) {
        if (run->selected && run->window.from_ns < run->duration_ns && run->window.to_ns > 0)
            return true;
    }
    return false;
}

static struct sp_error *select_side(struct sp_diff_side *side, struct sp_side *opened)
{
    struct sp_error *error =
        sp_select(opened->database, &side->filter, SP_SCOPE_ALL_RUNS, &side->selection);
    if (sp_selection_matched_nothing(error)) {
        side->nothing = error;
        side->filter.focus = (struct sp_filter_words){0};
        side->filter.may_be_empty = sp_has_own_window(side);
        error = sp_select(opened->database, &side->filter, SP_SCOPE_ALL_RUNS, &side->selection);
    }
    SP_TRY(error);
    SP_TRY(sp_selection_load_stacks(side->selection));
    opened->selection = side->selection;
    opened->filter = &side->filter;
    opened->profile = sp_selection_profile(side->selection);
    if (side->nothing && side->filter.may_be_empty && !window_meets_a_run(opened->profile))
        return SP_TAKE(side->nothing);
    if (side->nothing) {
        side->emptied = *opened->profile;
        side->emptied.for_each_sample = visit_nothing;
        opened->profile = &side->emptied;
    }
    return NULL;
}

static struct sp_error *name_side(struct sp_diff_side *side)
{
    sp_buffer_text(&side->name, side->paths.items[0]);
    if (side->paths.count > 1)
        sp_buffer_printf(&side->name, " and %zu more", side->paths.count - 1);
    SP_TRY_ALLOC(sp_buffer_string(&side->name));
    return NULL;
}

static struct sp_error *open_database(const struct sp_analysis_options *options,
                                      struct sp_diff_side *side)
{
    if (side->paths.count == 1)
        return sp_cli_open_database(options, side->paths.items[0], &side->database);
    return sp_cli_open_recordings(options, side->paths.items, side->paths.count,
                                  (const char *)side->name.data, &side->database);
}

static bool are_one_file(const struct sp_diff_side *before, const struct sp_diff_side *after)
{
    return before->paths.count == 1 && after->paths.count == 1 &&
           strcmp(before->paths.items[0], after->paths.items[0]) == 0;
}

/* Before anything is analyzed, which can take long. */
static struct sp_error *check_paths(const struct sp_diff_side sides[SP_SIDES])
{
    size_t from_stdin = 0;
    for (int i = 0; i < SP_SIDES; i++) {
        SP_FOR_EACH (path, &sides[i].paths) {
            if (strcmp(*path, "-") == 0)
                from_stdin++;
            else if (sides[i].paths.count > 1 && sp_is_sqlite_file(*path))
                return sp_error_usage("%s is a database, which must be the only input of its side; "
                                      "give the recordings, or put them in one database with "
                                      "'sp-analyze INPUT... --db FILE'",
                                      *path);
        }
    }
    if (from_stdin > 1 && !are_one_file(&sides[SP_BEFORE], &sides[SP_AFTER]))
        return sp_error_usage("standard input can be read only once");
    return NULL;
}

struct sp_error *sp_open_diff_sides(const struct sp_profile_options *options,
                                    struct sp_diff_side sides[SP_SIDES],
                                    struct sp_side opened[SP_SIDES])
{
    struct sp_diff_side *before = &sides[SP_BEFORE], *after = &sides[SP_AFTER];
    SP_TRY(check_paths(sides));
    for (int i = 0; i < SP_SIDES; i++) {
        struct sp_diff_side *side = &sides[i];
        SP_TRY(name_side(side));
        if (side == before || !are_one_file(before, after))
            SP_TRY(open_database(&options->analysis, side));
        side->filter = options->filter;
        if (side->runs.words.count)
            side->filter.runs = side->runs;
        if (side->from.kind)
            side->filter.from = side->from;
        if (side->to.kind)
            side->filter.to = side->to;
        opened[i] = (struct sp_side){.name = (const char *)side->name.data,
                                     .database = side->database ?: before->database};
        SP_TRY(select_side(side, &opened[i]));
    }
    if (before->nothing && after->nothing)
        return SP_TAKE(after->nothing);
    for (int i = 0; i < SP_SIDES; i++) {
        if (!sides[i].nothing)
            continue;
        sp_cli_notice("warning: %s; that counts as no cost", sides[i].nothing->message);
        sides[i].emptied.filters = opened[!i].profile->filters;
        sides[i].emptied.narrowed = opened[!i].profile->narrowed;
    }
    if (sp_selection_notice(after->selection))
        sp_cli_notice("%s: %s", opened[SP_AFTER].name, sp_selection_notice(after->selection));
    return NULL;
}

void sp_close_diff_sides(struct sp_diff_side sides[SP_SIDES])
{
    for (int i = SP_SIDES; i--;) {
        sp_selection_destroy(sides[i].selection);
        sp_database_close(sides[i].database);
        sp_error_destroy(sides[i].nothing);
        sp_vector_free(&sides[i].runs.words);
        sp_vector_free(&sides[i].paths);
        sp_buffer_free(&sides[i].name);
    }
}
