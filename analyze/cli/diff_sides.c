#include "analyze/cli/diff_sides.h"

#include "analyze/cli/commands.h"

static struct sp_error *visit_nothing(const struct sp_profile *profile, enum sp_sample_order order,
                                      sp_sample_visitor *visit, void *context)
{
    (void)profile, (void)order, (void)visit, (void)context;
    return NULL;
}

static struct sp_error *select_side(struct sp_diff_side *side, struct sp_side *opened)
{
    struct sp_error *error =
        sp_select(opened->database, &side->filter, SP_SCOPE_ALL_RUNS, &side->selection);
    if (sp_selection_matched_nothing(error)) {
        side->nothing = error;
        side->filter.focus = (struct sp_filter_words){0};
        error = sp_select(opened->database, &side->filter, SP_SCOPE_ALL_RUNS, &side->selection);
    }
    SP_TRY(error ?: sp_selection_load_stacks(side->selection));
    opened->profile = sp_selection_profile(side->selection);
    if (side->nothing) {
        side->emptied = *opened->profile;
        side->emptied.for_each_sample = visit_nothing;
        opened->profile = &side->emptied;
    }
    return NULL;
}

struct sp_error *sp_open_diff_sides(const struct sp_profile_options *options,
                                    struct sp_diff_side sides[SP_SIDES],
                                    struct sp_side opened[SP_SIDES])
{
    struct sp_diff_side *before = &sides[SP_BEFORE], *after = &sides[SP_AFTER];
    for (int i = 0; i < SP_SIDES; i++) {
        struct sp_diff_side *side = &sides[i];
        if (side == before || strcmp(before->path, after->path) != 0)
            SP_TRY(sp_cli_open_database(&options->analysis, side->path, &side->database));
        side->filter = options->filter;
        if (side->runs.words.count)
            side->filter.runs = side->runs;
        opened[i] =
            (struct sp_side){.name = side->path, .database = side->database ?: before->database};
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
        sp_cli_notice("%s: %s", after->path, sp_selection_notice(after->selection));
    return NULL;
}

void sp_close_diff_sides(struct sp_diff_side sides[SP_SIDES])
{
    for (int i = SP_SIDES; i--;) {
        sp_selection_destroy(sides[i].selection);
        sp_database_close(sides[i].database);
        sp_error_destroy(sides[i].nothing);
        sp_vector_free(&sides[i].runs.words);
    }
}
