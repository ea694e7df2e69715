#include "analyze/live/live.h"

#include <sys/stat.h>

#include "analyze/live/recent.h"
#include "analyze/live/view.h"
#include "analyze/source/live_input.h"
#include "formats/base/clock.h"

#define DEFAULT_SPAN "-5"
#define LONGEST_SPAN_NS (3600 * SP_NS_PER_SECOND)
/* A busy recorder writes many chunks a second, and nobody reads that fast. */
#define SHORTEST_REFRESH_NS (500 * SP_NS_PER_MS)

struct watcher {
    struct sp_live_idler idler;
    const char *path;
    struct sp_screen *screen;
    struct sp_live_view *view;
    struct sp_recent *recent;
    struct sp_live_input *input;
    bool quits;
    struct sp_error *error; /* of a key */

    bool is_over; /* the current file grows no more */
    enum sp_live_state state;
    uint64_t refreshed_ns;
};

static void free_watcher(struct watcher *watcher)
{
    sp_live_view_destroy(watcher->view);
    sp_screen_close(watcher->screen);
    sp_recent_destroy(watcher->recent);
    sp_live_input_destroy(watcher->input);
    sp_error_destroy(watcher->error);
}

static bool take_keys(struct sp_live_idler *idler, int timeout_ms)
{
    struct watcher *watcher = SP_CONTAINER_OF(idler, struct watcher, idler);
    for (; !watcher->quits; timeout_ms = 0) {
        int key = sp_screen_wait_for_key(watcher->screen, timeout_ms);
        if (key == SP_KEY_NONE)
            break;
        watcher->quits = key == SP_KEY_QUIT || key == 'q';
        if (!watcher->quits)
            watcher->error = sp_live_view_take_key(watcher->view, key);
        if (watcher->error)
            watcher->quits = true;
    }
    return !watcher->quits;
}

/* Of a long series, all but the last files are dropped unread. */
static struct sp_error *take_new_files(struct watcher *watcher)
{
    for (;;) {
        bool found;
        SP_TRY(sp_live_input_next_file(watcher->input, false, &found));
        if (!found)
            return NULL;
        struct sp_live_file file = sp_live_input_file(watcher->input);
        SP_TRY(sp_recent_add_file(watcher->recent, file.fd, file.name, file.is_copy));
        watcher->is_over = false;
    }
}

static struct sp_error *open_input(struct watcher *watcher)
{
    sp_live_input_destroy(SP_TAKE(watcher->input));
    SP_TRY(sp_live_input_create_idling(watcher->path, &watcher->idler, &watcher->input));
    return take_new_files(watcher);
}

/* sp-rec moves an earlier recording aside, and starts another under its name. */
static bool is_replaced(const struct watcher *watcher)
{
    struct stat opened, named;
    return sp_live_input_is_one_file(watcher->input) && strcmp(watcher->path, "-") != 0 &&
           fstat(sp_live_input_file(watcher->input).fd, &opened) == 0 &&
           stat(watcher->path, &named) == 0 && opened.st_ino != named.st_ino;
}

static enum sp_live_state state_of(const struct watcher *watcher)
{
    struct sp_input_status status = sp_recent_status(watcher->recent);
    if (!status.goes_on && (status.is_whole || watcher->is_over))
        return SP_LIVE_ENDED;
    return SP_LIVE_RUNNING;
}

static struct sp_error *refresh(struct watcher *watcher)
{
    if (sp_clock_ns(CLOCK_MONOTONIC) - watcher->refreshed_ns < SHORTEST_REFRESH_NS)
        return NULL;
    if (!sp_recent_is_behind(watcher->recent) && watcher->state == state_of(watcher))
        return NULL;
    watcher->refreshed_ns = sp_clock_ns(CLOCK_MONOTONIC);
    if (sp_live_view_is_paused(watcher->view) && sp_recent_database(watcher->recent))
        return sp_recent_skip(watcher->recent);
    SP_TRY(sp_recent_update(watcher->recent, watcher->is_over));
    watcher->state = state_of(watcher);
    return sp_live_view_show(watcher->view, sp_recent_database(watcher->recent), watcher->state);
}

static struct sp_error *watch(struct watcher *watcher)
{
    SP_TRY(sp_live_view_show(watcher->view, NULL, SP_LIVE_WAITING));
    SP_TRY(open_input(watcher));
    while (!watcher->quits) {
        SP_TRY(refresh(watcher));
        bool has_grown;
        SP_TRY(sp_live_input_wait(watcher->input, &has_grown, &watcher->is_over));
        if (is_replaced(watcher))
            SP_TRY(open_input(watcher));
        else
            SP_TRY(take_new_files(watcher));
    }
    return SP_TAKE(watcher->error);
}

static struct sp_error *choose_span(struct sp_filter *filter)
{
    if (filter->from.kind == SP_MOMENT_UNSET)
        SP_TRY(sp_parse_moment("--from", DEFAULT_SPAN, &filter->from));
    if (filter->from.kind != SP_MOMENT_BEFORE_END || filter->to.kind != SP_MOMENT_UNSET ||
        filter->from.ns == 0 || (uint64_t)filter->from.ns > LONGEST_SPAN_NS)
        return sp_error_usage("--live shows the last seconds, up to an hour: say how many as in "
                              "--from -30, and give no --to");
    if (filter->runs.words.count)
        return sp_error_usage("--live shows the run that is being recorded, and takes no --run");
    if (filter->heap_view > SP_HEAP_VIEW_ALLOCATED)
        return sp_error_usage("--heap-view %s needs the whole recording; --live can show what is "
                              "allocated",
                              sp_heap_view_names[filter->heap_view]);
    return NULL;
}

struct sp_error *sp_top_live(const char *path, const struct sp_ingest_options *ingest,
                             const struct sp_filter *filter,
                             const struct sp_report_options *options)
{
    struct sp_filter recent_filter = *filter;
    SP_TRY(choose_span(&recent_filter));
    __attribute__((cleanup(free_watcher))) struct watcher watcher = {.idler = {take_keys},
                                                                     .path = path};
    SP_TRY(sp_screen_open(&watcher.screen));
    SP_TRY(sp_recent_create(ingest, (uint64_t)recent_filter.from.ns, &watcher.recent));
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    SP_TRY(sp_live_view_create(watcher.screen, name, &recent_filter, options, &ingest->search,
                               &watcher.view));
    return watch(&watcher);
}
