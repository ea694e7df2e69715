/* What `top --live` shows, and what its keys do. The pages are the ordinary reports `top` and
 * `callers`, printed for the screen, with a cursor on their rows. It holds names and no ids, so it
 * outlives the database that it was drawn from. */
#pragma once

#include "analyze/live/screen.h"
#include "analyze/report/report.h"

enum sp_live_state {
    SP_LIVE_WAITING, /* for the input to exist */
    SP_LIVE_RUNNING,
    SP_LIVE_ENDED,
};

struct sp_live_view;

/* `filter->from` gives the span. The arguments must outlive the view. */
SP_MUST_CHECK struct sp_error *sp_live_view_create(struct sp_screen *screen, const char *input_name,
                                                   const struct sp_filter *filter,
                                                   const struct sp_report_options *options,
                                                   const struct sp_module_search *search,
                                                   struct sp_live_view **view);
void sp_live_view_destroy(struct sp_live_view *view);
SP_DEFINE_AUTO(struct sp_live_view, sp_live_view_destroy)

/* Shows this database, which may be NULL, and must stay open until the next call. */
SP_MUST_CHECK struct sp_error *sp_live_view_show(struct sp_live_view *view,
                                                 const struct sp_database *database,
                                                 enum sp_live_state state);

/* Any key but those that quit. */
SP_MUST_CHECK struct sp_error *sp_live_view_take_key(struct sp_live_view *view, int key);

bool sp_live_view_is_paused(const struct sp_live_view *view);
