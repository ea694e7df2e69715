/* Which runs and events are shown: those that --run, --event and --heap-view name, or else those
 * that the scope implies. This comes before the other filters, which look only within it. */
#pragma once

#include "analyze/query/filter.h"
#include "analyze/query/load.h"

/* Sets `selected` on the profile's runs and events, and its main `run` and `event`. If there was a
 * choice that no option made, it adds to `notice` what was chosen. */
SP_MUST_CHECK struct sp_error *sp_choose_runs_and_events(struct sp_loader *loader,
                                                         const struct sp_filter *filter,
                                                         enum sp_scope scope,
                                                         struct sp_buffer *notice);
