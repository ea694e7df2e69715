#include "analyze/cli/profile_options.h"

static struct sp_error *add_numbers(struct sp_filter_numbers *list, const char *option,
                                    const char *text)
{
    SP_AUTO_FREE char *copy = strdup(text);
    SP_TRY_ALLOC(copy);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        uint64_t number;
        SP_TRY(sp_parse_count(option, item, 0, UINT32_MAX, &number));
        SP_TRY(sp_vector_push(&list->numbers, (int64_t)number));
    }
    return NULL;
}

static struct sp_error *set_heap_view(struct sp_filter *filter, const char *text)
{
    for (int view = SP_HEAP_VIEW_ALLOCATED; view <= SP_HEAP_VIEW_LEAKED; view++) {
        if (strcmp(text, sp_heap_view_names[view]) == 0) {
            filter->heap_view = view;
            return NULL;
        }
    }
    return sp_error_usage("--heap-view takes allocated, peak or leaked, not '%s'", text);
}

/* `directory` may be NULL. */
static struct sp_error *set_mine(struct sp_frame_filter *frames, const char *directory)
{
    frames->mine = true;
    if (!directory)
        return NULL;
    if (!*directory)
        return sp_error_usage("--mine= needs a directory; --mine alone does not");
    return sp_vector_push(&frames->own_directories.words, directory);
}

struct sp_error *sp_profile_option(struct sp_profile_options *options, int option,
                                   const char *value)
{
    struct sp_filter *filter = &options->filter;
    switch (option) {
    case SP_OPTION_RUN:
        return sp_vector_push(&filter->runs.words, value);
    case SP_OPTION_EVENT:
        if (filter->event && strcmp(filter->event, value) != 0)
            return sp_error_usage(
                "--event takes one event; wall is cpu, off-cpu and runnable together");
        filter->event = value;
        return NULL;
    case SP_OPTION_PID:
        return add_numbers(&filter->pids, "--pid", value);
    case SP_OPTION_TID:
        return add_numbers(&filter->tids, "--tid", value);
    case SP_OPTION_PROCESS:
        return sp_vector_push(&filter->processes.words, value);
    case SP_OPTION_THREAD:
        return sp_vector_push(&filter->threads.words, value);
    case SP_OPTION_FROM:
        return sp_parse_moment("--from", value, &filter->from);
    case SP_OPTION_TO:
        return sp_parse_moment("--to", value, &filter->to);
    case SP_OPTION_REGION:
        return sp_vector_push(&filter->regions.words, value);
    case SP_OPTION_HEAP_VIEW:
        return set_heap_view(filter, value);
    case SP_OPTION_FOCUS:
        return sp_vector_push(&filter->focus.words, value);
    case SP_OPTION_HIDE_MODULE:
        return sp_vector_push(&filter->frames.hidden_modules.words, value);
    case SP_OPTION_IGNORE:
        return sp_vector_push(&filter->ignored.words, value);
    case SP_OPTION_HIDE:
        return sp_vector_push(&filter->frames.hidden_functions.words, value);
    case SP_OPTION_MINE:
        return set_mine(&filter->frames, value);
    case SP_OPTION_FOLD_RECURSION:
        filter->frames.fold_recursion = true;
        return NULL;
    case SP_OPTION_NO_INLINES:
        filter->frames.no_inlines = true;
        return NULL;
    case SP_OPTION_WHERE:
        return sp_vector_push(&filter->conditions.words, value);
    default:
        return sp_analysis_option(&options->analysis, option, value);
    }
}

void sp_profile_options_free(struct sp_profile_options *options)
{
    sp_filter_free(&options->filter);
    sp_analysis_options_free(&options->analysis);
}
