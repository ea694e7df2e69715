#include "analyze/live/view.h"

#include "analyze/query/recorded_time.h"
#include "analyze/report/overview.h"
#include "formats/base/clock.h"
#include "formats/base/text.h"
#include "formats/export/escape.h"

enum {
    MOST_PAGES = 64,   /* to go back to; older ones are forgotten */
    MOST_ROWS = 1000,  /* of a table */
    LINES_AROUND = 2,  /* the title above the report, and the keys below it */
    LONGEST_NAME = 64, /* of the input, in the title */
};

/* A `top`, or with `function` its `callers`. */
struct live_page {
    enum sp_top_key by;
    char *function, *module;
    int64_t pid, tid; /* only this task; SP_UNKNOWN for all */
    size_t cursor;
};

struct sp_live_view {
    struct sp_screen *screen;
    const char *input_name;
    const struct sp_filter *filter;
    const struct sp_module_search *search;
    struct sp_report_options options;
    SP_VECTOR(struct live_page) pages; /* the last one is shown */
    bool is_paused;

    const struct sp_database *database;
    enum sp_live_state state;
    struct sp_buffer title; /* what follows the state */
    struct sp_buffer remark;
    struct sp_printer report;
};

static struct live_page *current_page(const struct sp_live_view *view)
{
    return &view->pages.items[view->pages.count - 1];
}

static void remove_page(struct sp_live_view *view, size_t index)
{
    struct live_page *page = &view->pages.items[index];
    free(page->function);
    free(page->module);
    view->pages.count--;
    memmove(page, page + 1, (view->pages.count - index) * sizeof *page);
}

struct sp_error *sp_live_view_create(struct sp_screen *screen, const char *input_name,
                                     const struct sp_filter *filter,
                                     const struct sp_report_options *options,
                                     const struct sp_module_search *search,
                                     struct sp_live_view **view)
{
    SP_AUTO(sp_live_view_destroy) struct sp_live_view *new = malloc(sizeof *new);
    SP_TRY_ALLOC(new);
    *new = (struct sp_live_view){screen, input_name, filter, search, .options = *options};
    struct live_page first = {.by = options->by, .pid = SP_UNKNOWN, .tid = SP_UNKNOWN};
    SP_TRY(sp_vector_push(&new->pages, first));
    *view = SP_TAKE(new);
    return NULL;
}

void sp_live_view_destroy(struct sp_live_view *view)
{
    if (!view)
        return;
    while (view->pages.count)
        remove_page(view, view->pages.count - 1);
    sp_vector_free(&view->pages);
    sp_buffer_free(&view->title);
    sp_buffer_free(&view->remark);
    sp_printer_free(&view->report);
    free(view);
}

bool sp_live_view_is_paused(const struct sp_live_view *view)
{
    return view->is_paused;
}

static void only_number(struct sp_filter_numbers *list, int64_t *number)
{
    if (*number != SP_UNKNOWN)
        *list = (struct sp_filter_numbers){{number, 1, 1}};
}

static struct sp_error *write_title(struct sp_live_view *view, const struct sp_profile *profile,
                                    struct sp_filter filter)
{
    const struct sp_profile_run *run = profile->run;
    int64_t start_ns;
    SP_TRY(sp_recorded_start(view->database, run->id, &start_ns));
    double span_ns = (double)(run->duration_ns - SP_MAX(start_ns, run->window.from_ns));
    sp_buffer_printf(&view->title, "  %s  last %.1f s  ",
                     sp_local_time_at(run, run->duration_ns, 0).of_day, span_ns / SP_NS_PER_SECOND);
    SP_AUTO_BUFFER struct sp_buffer filters = {0};
    filter.from = (struct sp_moment){0};
    sp_filter_describe(&filter, &filters);
    SP_TRY_ALLOC(sp_buffer_string(&filters));
    sp_append_terminal_text(&view->title, (const char *)filters.data, filters.size);
    return NULL;
}

static void write_remark(struct sp_live_view *view, const struct sp_profile *profile)
{
    if (profile->event->is_wait) {
        sp_buffer_text(&view->remark, "A wait counts only once it has ended.");
        return;
    }
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        /* Any recording that goes on is cut. */
        if (sp_is_warning(diagnostic) && strcmp(diagnostic->kind, "cut_input") != 0) {
            sp_buffer_text(&view->remark, "warning: ");
            sp_append_diagnostic_subject(&view->remark, diagnostic);
            return;
        }
    }
}

static void ignore_warning(const char *format, ...)
{
    (void)format;
}

static struct sp_error *print_page(struct sp_live_view *view)
{
    struct live_page *page = current_page(view);
    struct sp_filter filter = *view->filter;
    filter.may_be_empty = true;
    if (page->tid <= 0)
        only_number(&filter.pids, &page->pid);
    only_number(&filter.tids, &page->tid);
    SP_AUTO(sp_selection_destroy) struct sp_selection *selection = NULL;
    SP_TRY(sp_select(view->database, &filter, SP_SCOPE_ONE_EVENT, &selection));
    const struct sp_profile *profile = sp_selection_profile(selection);
    SP_TRY(write_title(view, profile, filter));
    write_remark(view, profile);

    struct sp_report_options options = view->options;
    options.brief = true;
    options.by = page->by;
    const struct sp_report report = {.selection = selection,
                                     .profile = profile,
                                     .options = &options,
                                     .printer = &view->report,
                                     .warn = ignore_warning,
                                     .database = view->database,
                                     .search = view->search};
    if (!page->function) {
        /* Rows far below the screen would only take width from those on it. */
        size_t reachable = SP_MIN(page->cursor + 2 * sp_screen_height(), MOST_ROWS);
        options.limit = options.limit ?: reachable;
        return sp_report_top(&report);
    }
    options.limit = 1;
    options.pattern = page->function;
    options.module = page->module;
    SP_TRY(sp_report_callers(&report));
    if (!view->report.rows.count)
        sp_print_paragraph(&view->report, SP_STYLE_PLAIN, 0, "No samples in %s.", page->function);
    return NULL;
}

/* What matches nothing now may match in a second, so that is no error here. */
static struct sp_error *print(struct sp_live_view *view)
{
    sp_printer_free(&view->report);
    view->report = sp_screen_printer(view->screen);
    view->title.size = 0;
    view->remark.size = 0;
    if (!view->database) {
        sp_print_paragraph(&view->report, SP_STYLE_PLAIN, 0, "Waiting for %s.", view->input_name);
        return NULL;
    }
    SP_AUTO(sp_error_destroy) struct sp_error *error = print_page(view);
    if (!sp_selection_matched_nothing(error))
        return SP_TAKE(error);
    sp_print_paragraph(&view->report, SP_STYLE_PLAIN, 0, "%s", error->message);
    return NULL;
}

static const char *state_name(const struct sp_live_view *view)
{
    static const char *const names[] = {
        [SP_LIVE_WAITING] = "waiting", [SP_LIVE_RUNNING] = "live", [SP_LIVE_ENDED] = "ended"};
    if (view->is_paused)
        return "paused";
    return names[view->state];
}

static struct sp_error *draw_title(struct sp_live_view *view)
{
    SP_AUTO_BUFFER struct sp_buffer name = {0}, line = {0};
    sp_append_terminal_text(&name, view->input_name, strlen(view->input_name));
    SP_TRY_ALLOC(sp_buffer_string(&name) && sp_buffer_string(&view->title));
    sp_buffer_printf(&line, "[%s] ", state_name(view));
    sp_shorten_path(&line, (const char *)name.data, SP_MIN(view->report.width / 3, LONGEST_NAME),
                    sp_printer_ellipsis(&view->report));
    sp_buffer_text(&line, (const char *)view->title.data);
    SP_TRY_ALLOC(sp_buffer_string(&line));
    sp_screen_put_line(0, (const char *)line.data, true);
    return NULL;
}

/* The lines above the first row stay, and the rest scroll as far as the cursor needs. */
static struct sp_error *draw_report(struct sp_live_view *view, size_t height)
{
    SP_TRY_ALLOC(sp_buffer_string(&view->report.pending));
    SP_AUTO_FREE char *text = strdup((const char *)view->report.pending.data);
    SP_TRY_ALLOC(text);
    size_t cursor = current_page(view)->cursor, rows = 0, hidden_rows = 0, used = 0;
    for (char *rest = text; rest && used < height;) {
        const char *line = strsep(&rest, "\n");
        bool is_row = *line == SP_ROW_MARK;
        if (is_row && !rows && cursor >= height - used)
            hidden_rows = cursor + 1 - (height - used);
        if (!is_row)
            sp_screen_put_line(++used, line, false);
        else if (rows++ >= hidden_rows)
            sp_screen_put_line(++used, line + 1, rows == cursor + 1);
    }
    return NULL;
}

static struct sp_error *draw(struct sp_live_view *view)
{
    struct live_page *page = current_page(view);
    size_t rows = view->report.rows.count;
    page->cursor = SP_MIN(page->cursor, rows ? rows - 1 : 0);
    SP_TRY_ALLOC(sp_buffer_string(&view->remark));
    size_t height = sp_screen_height(), around = LINES_AROUND + (view->remark.size ? 1 : 0);
    sp_screen_erase();
    SP_TRY(draw_title(view));
    if (height > around) {
        SP_TRY(draw_report(view, height - around));
        if (view->remark.size)
            sp_screen_put_line(height - 2, (const char *)view->remark.data, false);
        sp_screen_put_line(
            height - 1,
            "q quit  p pause  c callers  t threads  f functions  s sort  Enter open  "
            "Esc back",
            true);
    }
    sp_screen_show();
    return NULL;
}

struct sp_error *sp_live_view_show(struct sp_live_view *view, const struct sp_database *database,
                                   enum sp_live_state state)
{
    view->database = database;
    view->state = state;
    SP_TRY(print(view));
    return draw(view);
}

/* A page of the same task as the current one. */
static struct sp_error *add_page(struct sp_live_view *view, enum sp_top_key by)
{
    struct live_page page = {
        .by = by, .pid = current_page(view)->pid, .tid = current_page(view)->tid};
    if (view->pages.count == MOST_PAGES)
        remove_page(view, 1);
    return sp_vector_push(&view->pages, page);
}

static struct sp_error *open_list(struct sp_live_view *view, enum sp_top_key by)
{
    while (view->pages.count > 1)
        remove_page(view, view->pages.count - 1);
    if (current_page(view)->by == by)
        return NULL;
    return add_page(view, by);
}

/* A function's row leads to its callers, and a task's to its functions. */
static struct sp_error *open_row(struct sp_live_view *view)
{
    if (!view->report.rows.count)
        return NULL;
    const struct sp_row_subject *row = &view->report.rows.items[current_page(view)->cursor];
    if (!row->function && row->pid == SP_UNKNOWN)
        return NULL;
    SP_TRY(add_page(view, SP_TOP_FUNCTION));
    struct live_page *page = current_page(view);
    if (!row->function) {
        page->pid = row->pid;
        page->tid = row->tid;
        return NULL;
    }
    page->function = strdup(row->function);
    page->module = strdup(row->module ?: "");
    SP_TRY_ALLOC(page->function && page->module);
    return NULL;
}

static bool move_cursor(struct sp_live_view *view, int key)
{
    size_t *cursor = &current_page(view)->cursor, leap = sp_screen_height() / 2;
    switch (key) {
    case SP_KEY_UP:
    case 'k':
        *cursor -= SP_MIN(*cursor, 1);
        return true;
    case SP_KEY_DOWN:
    case 'j':
        *cursor += 1;
        return true;
    case SP_KEY_PAGE_UP:
        *cursor -= SP_MIN(*cursor, leap);
        return true;
    case SP_KEY_PAGE_DOWN:
        *cursor += leap;
        return true;
    case SP_KEY_HOME:
        *cursor = 0;
        return true;
    case SP_KEY_END:
        *cursor = MOST_ROWS;
        return true;
    default:
        return false;
    }
}

struct sp_error *sp_live_view_take_key(struct sp_live_view *view, int key)
{
    const struct live_page *page = current_page(view);
    if (move_cursor(view, key)) {
        if (page->cursor >= view->report.rows.count)
            SP_TRY(print(view));
        return draw(view);
    }
    switch (key) {
    case 'p':
    case ' ':
        view->is_paused = !view->is_paused;
        return draw(view);
    case 'c':
    case SP_KEY_ENTER:
        SP_TRY(open_row(view));
        break;
    case SP_KEY_BACK:
        if (view->pages.count > 1)
            remove_page(view, view->pages.count - 1);
        break;
    case 't':
        SP_TRY(open_list(view, page->by == SP_TOP_THREAD ? SP_TOP_FUNCTION : SP_TOP_THREAD));
        break;
    case 'f':
        SP_TRY(open_list(view, SP_TOP_FUNCTION));
        break;
    case 's':
        view->options.sort_by_total = !view->options.sort_by_total;
        break;
    case SP_KEY_REDRAW:
        break;
    default:
        return NULL;
    }
    SP_TRY(print(view));
    return draw(view);
}
