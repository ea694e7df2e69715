#include "analyze/report/gate.h"

#include <math.h>

#include "analyze/report/overview.h"

enum {
    MOST_LOST_PERCENT = 5,
    MOST_COVERAGE_SHIFT = 10, /* in percentage points */
};

static bool has_event(const struct sp_profile *profile, uint32_t run_id)
{
    SP_FOR_EACH (event, &profile->events)
        if (event->selected && event->run_id == run_id)
            return event->recorded.samples;
    return false;
}

static void doubt_run(struct sp_comparison *comparison, const struct sp_side *side,
                      const struct sp_profile_run *run)
{
    double lost =
        sp_percent((double)run->lost_samples, (double)run->lost_samples + (double)run->samples);
    const struct sp_filter *filter = comparison->options.filter;
    struct sp_buffer *doubt = &comparison->doubt;
    if (lost > MOST_LOST_PERCENT)
        sp_buffer_printf(doubt, "run %u of %s lost %.1f%% of its samples", run->id, side->name,
                         lost);
    else if (!run->intact)
        sp_buffer_printf(doubt, "run %u of %s is cut short or damaged", run->id, side->name);
    else if (!has_event(side->profile, run->id))
        sp_buffer_printf(doubt, "run %u of %s has no samples to compare", run->id, side->name);
    else if (filter->has_from && filter->from_ns >= run->duration_ns)
        sp_buffer_printf(doubt, "run %u of %s ends before --from", run->id, side->name);
}

/* Two files of one rotated recording share its ID, and are not the same. */
static bool holds_run(const struct sp_profile *profile, const struct sp_profile_run *wanted)
{
    SP_FOR_EACH (run, &profile->runs)
        if (run->selected && run->samples == wanted->samples &&
            run->duration_ns == wanted->duration_ns && run->recording_id && wanted->recording_id &&
            strcmp(run->recording_id, wanted->recording_id) == 0)
            return true;
    return false;
}

/* A run on both sides waters a change down. Wholly the same sides have none to hide. */
static void doubt_overlap(struct sp_comparison *comparison)
{
    size_t shared = 0;
    SP_FOR_EACH (run, &comparison->sides[SP_BEFORE].profile->runs)
        shared += run->selected && holds_run(comparison->sides[SP_AFTER].profile, run);
    comparison->same_runs =
        shared == comparison->runs[SP_BEFORE] && shared == comparison->runs[SP_AFTER];
    if (shared && !comparison->same_runs)
        sp_buffer_printf(&comparison->doubt,
                         "the sides share %zu run%s; part them with --before-run and --after-run",
                         shared, sp_plural((double)shared));
}

/* --focus misses a function in a stack that is cut or unnamed, which matters if the sides differ.
 */
static void doubt_focus(struct sp_comparison *comparison)
{
    double whole[SP_SIDES], named[SP_SIDES];
    for (int side = 0; side < SP_SIDES; side++) {
        struct sp_profile_figures all = sp_overview_of(comparison->sides[side].profile).recorded;
        whole[side] = sp_percent((double)all.complete_samples, (double)all.samples);
        named[side] = 100 - sp_percent((double)all.unnamed_samples, (double)all.samples);
    }
    bool cut = fabs(whole[SP_BEFORE] - whole[SP_AFTER]) > MOST_COVERAGE_SHIFT;
    bool unnamed = fabs(named[SP_BEFORE] - named[SP_AFTER]) > 3 * MOST_COVERAGE_SHIFT;
    const double *shares = cut ? whole : named;
    if (cut || unnamed)
        sp_buffer_printf(&comparison->doubt,
                         "%.0f%% of the samples have %s before and %.0f%% after, so --focus does "
                         "not see the sides alike",
                         shares[SP_BEFORE], cut ? "a whole stack" : "a name", shares[SP_AFTER]);
}

/* The sampled share of the CPU time that the kernel counted; NAN where that means nothing. */
static double cpu_coverage(const struct sp_profile *profile)
{
    double counted = 0;
    SP_FOR_EACH (gap, &profile->gaps)
        if (strcmp(gap->reason, "paused") == 0)
            return NAN;
    SP_FOR_EACH (run, &profile->runs)
        if (run->selected)
            counted += run->cpu_time_ns > 0 ? (double)run->cpu_time_ns : NAN;
    return 100 * (double)sp_overview_of(profile).recorded.weight / counted;
}

/* Time that no sample covers, such as the kernel's for an ordinary user, can hide or fake growth.
 */
static void doubt_coverage(struct sp_comparison *comparison)
{
    double before = cpu_coverage(comparison->sides[SP_BEFORE].profile);
    double after = cpu_coverage(comparison->sides[SP_AFTER].profile);
    double misleading = comparison->verdict == SP_VERDICT_FAIL ? after - before : before - after;
    if (misleading > MOST_COVERAGE_SHIFT)
        sp_buffer_printf(&comparison->doubt,
                         "the samples cover %.0f%% of the CPU time before and %.0f%% after", before,
                         after);
}

struct sp_error *sp_decide_gate(struct sp_comparison *comparison)
{
    comparison->verdict = sp_judge_change(&comparison->whole, comparison->options.limit_percent);
    doubt_overlap(comparison);
    for (int side = 0; side < SP_SIDES; side++)
        SP_FOR_EACH (run, &comparison->sides[side].profile->runs)
            if (run->selected && !comparison->doubt.size)
                doubt_run(comparison, &comparison->sides[side], run);
    if (!comparison->doubt.size && comparison->options.filter->focus.words.count)
        doubt_focus(comparison);
    if (!comparison->doubt.size && strcmp(comparison->event->name, "cpu") == 0 &&
        !sp_filter_drops_samples(comparison->options.filter))
        doubt_coverage(comparison);
    SP_TRY_ALLOC(sp_buffer_string(&comparison->doubt));
    if (comparison->doubt.size)
        comparison->verdict = SP_VERDICT_UNKNOWN;
    return NULL;
}
