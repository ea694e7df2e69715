#include "analyze/budget/capture.h"

#include <inttypes.h>

#include "analyze/report/overview.h"

enum harm {
    HARMS_NOTHING,
    HARMS_HEAP,
    HARMS_OTHER_EVENTS,
    HARMS_REGIONS,
    HARMS_ALL,
};

/* A warning that is not listed harms every limit, so that a new kind cannot let one pass. */
static const struct {
    const char *kind;
    enum harm harm;
} known_kinds[] = {
    /* These cost callers or names, and no weight. Each sample says whether it lacks callers. */
    {"truncated_stacks", HARMS_NOTHING},
    {"no_unwind_info", HARMS_NOTHING},
    {"broken_stacks", HARMS_NOTHING},
    {"no_callers", HARMS_NOTHING},
    {"missing_binary", HARMS_NOTHING},
    {"binary_not_saved", HARMS_NOTHING},
    {"no_symbols", HARMS_NOTHING},
    {"unreadable_debug_info", HARMS_NOTHING},
    {"kernel_names_hidden", HARMS_NOTHING},
    {"no_wait_stacks", HARMS_NOTHING},
    /* The time that these lose is in the unsampled rows. */
    {"unsampled_cpu_time", HARMS_NOTHING},
    {"unsampled_process", HARMS_NOTHING},
    {"signal_taken", HARMS_NOTHING},
    {"no_timer", HARMS_NOTHING},

    {"own_allocator", HARMS_HEAP},
    {"heap_unfinished", HARMS_HEAP},
    {"no_allocations", HARMS_HEAP},
    {"no_samples", HARMS_OTHER_EVENTS},
    {"throttled", HARMS_OTHER_EVENTS},
    {"in_step_with_tick", HARMS_OTHER_EVENTS},
    {"no_regions", HARMS_REGIONS},
    {"unbalanced_regions", HARMS_REGIONS},
    {"too_many_regions", HARMS_REGIONS},
    /* It harms only the region that it names, which measure.c sees to. */
    {"shared_region", HARMS_NOTHING},
    /* These are only info, but something is missing. */
    {"sampled_heap", HARMS_HEAP},
    {"outlived", HARMS_ALL},
    {"missing_segments", HARMS_ALL},
};

static enum harm harm_of(const struct sp_profile_diagnostic *diagnostic)
{
    for (size_t i = 0; i < SP_COUNT_OF(known_kinds); i++)
        if (strcmp(diagnostic->kind, known_kinds[i].kind) == 0)
            return known_kinds[i].harm;
    return sp_is_warning(diagnostic) ? HARMS_ALL : HARMS_NOTHING;
}

static bool is_harmed(const struct sp_budget_limit *limit, enum harm harm)
{
    switch (harm) {
    case HARMS_HEAP:
        return strcmp(limit->event, "heap") == 0;
    case HARMS_OTHER_EVENTS:
        return strcmp(limit->event, "heap") != 0;
    case HARMS_REGIONS:
        return limit->part == SP_BUDGET_REGION;
    default:
        return harm == HARMS_ALL;
    }
}

void sp_budget_doubt_capture(const struct sp_profile *profile, const struct sp_budget_limit *limit,
                             struct sp_buffer *reason)
{
    const struct sp_profile_run *run = profile->run;
    if (!run->intact) {
        sp_buffer_text(reason, "the recording is cut short or damaged");
        return;
    }
    if (run->exit_status != 0 && run->exit_status != SP_UNKNOWN) {
        sp_buffer_printf(reason, "the command failed with exit status %" PRId64, run->exit_status);
        return;
    }
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        if (!is_harmed(limit, harm_of(diagnostic)))
            continue;
        sp_buffer_text(reason, diagnostic->kind);
        if (diagnostic->subject && *diagnostic->subject)
            sp_buffer_printf(reason, " (%s)", diagnostic->subject);
        sp_buffer_printf(reason, ": %s", diagnostic->advice);
        return;
    }
    SP_FOR_EACH (gap, &profile->gaps) {
        if (strcmp(gap->reason, "paused") == 0 || strcmp(gap->reason, "throttled") == 0)
            continue;
        sp_buffer_printf(reason, "a part of the recording is %s", gap->reason);
        return;
    }
}
