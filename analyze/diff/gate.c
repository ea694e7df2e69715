#include "analyze/diff/gate.h"

#include <inttypes.h>

#include "analyze/diff/gate_filters.h"
#include "analyze/report/overview.h"

enum {
    MOST_LOST_PERCENT = 5,
};

static int64_t samples_to_compare(const struct sp_profile *profile, uint32_t run_id)
{
    SP_FOR_EACH (event, &profile->events) {
        if (event->selected && event->run_id == run_id)
            return event->recorded.samples - event->recorded.unsampled_rows;
    }
    return 0;
}

static double percent_lost(const struct sp_profile *profile, const struct sp_profile_run *run)
{
    double taken = (double)run->samples, lost = (double)run->lost_samples;
    SP_FOR_EACH (event, &profile->events) {
        if (event->run_id == run->id && !event->is_wall)
            taken -= (double)event->recorded.unsampled_rows;
    }
    return sp_percent(lost, lost + taken);
}

static void check_run(struct sp_comparison *comparison, const struct sp_side *side,
                      const struct sp_profile_run *run)
{
    double lost = percent_lost(side->profile, run);
    struct sp_buffer *reason = &comparison->undecided_reason;
    if (lost > MOST_LOST_PERCENT)
        sp_buffer_printf(reason, "run %u of %s lost %.1f%% of its samples", run->id, side->name,
                         lost);
    else if (!run->intact)
        sp_buffer_printf(reason, "run %u of %s is cut short or damaged", run->id, side->name);
    else if (!samples_to_compare(side->profile, run->id))
        sp_buffer_printf(reason, "run %u of %s has no samples to compare", run->id, side->name);
    else if (run->window.from_ns >= run->duration_ns)
        sp_buffer_printf(reason, "run %u of %s ends before --from", run->id, side->name);
}

/* Two files of one rotated recording share its ID, and are not the same. */
static const struct sp_profile_run *find_run(const struct sp_profile *profile,
                                             const struct sp_profile_run *wanted)
{
    SP_FOR_EACH (run, &profile->runs)
        if (run->selected && run->samples == wanted->samples &&
            run->duration_ns == wanted->duration_ns && run->recording_id && wanted->recording_id &&
            strcmp(run->recording_id, wanted->recording_id) == 0)
            return run;
    return NULL;
}

/* A run on both sides waters a change down, unless they take different parts of it. Wholly the
 * same sides have none to hide. */
static void check_overlap(struct sp_comparison *comparison)
{
    size_t shared = 0;
    bool windows_differ = false;
    SP_FOR_EACH (run, &comparison->sides[SP_BEFORE].profile->runs) {
        const struct sp_profile_run *twin = find_run(comparison->sides[SP_AFTER].profile, run);
        if (!run->selected || !twin)
            continue;
        struct sp_window before = run->window, after = twin->window;
        if (SP_MAX(before.from_ns, after.from_ns) >= SP_MIN(before.to_ns, after.to_ns))
            continue;
        shared++;
        if (before.from_ns != after.from_ns || before.to_ns != after.to_ns)
            windows_differ = true;
    }
    comparison->same_runs = !windows_differ && shared == comparison->runs[SP_BEFORE] &&
                            shared == comparison->runs[SP_AFTER];
    if (windows_differ)
        sp_buffer_text(&comparison->undecided_reason,
                       "the two windows overlap; part them with --before-to and --after-from");
    else if (shared && !comparison->same_runs)
        sp_buffer_printf(&comparison->undecided_reason,
                         "the sides share %zu run%s; part them with --before-run and --after-run",
                         shared, sp_plural((double)shared));
}

/* A run that ended otherwise than the rest has probably not done the same work. */
static void check_endings(struct sp_comparison *comparison)
{
    const struct sp_profile_run *first = NULL;
    const char *first_side = NULL;
    for (int side = 0; side < SP_SIDES; side++) {
        const char *name = comparison->sides[side].name;
        SP_FOR_EACH (run, &comparison->sides[side].profile->runs) {
            if (!run->selected || run->exit_status == SP_UNKNOWN)
                continue;
            if (!first) {
                first = run;
                first_side = name;
            }
            if (run->exit_status == first->exit_status)
                continue;
            sp_buffer_printf(&comparison->undecided_reason,
                             "the runs ended differently: run %u of %s with exit status %" PRId64
                             ", and run %u of %s with %" PRId64,
                             first->id, first_side, first->exit_status, run->id, name,
                             run->exit_status);
            return;
        }
    }
}

static void check_samples(struct sp_comparison *comparison)
{
    for (int side = 0; side < SP_SIDES; side++) {
        SP_FOR_EACH (run, &comparison->sides[side].profile->runs) {
            if (run->selected && !comparison->undecided_reason.size)
                check_run(comparison, &comparison->sides[side], run);
        }
    }
}

/* One end too many closes every region around it early, and so takes cost from them. */
static const struct sp_profile_diagnostic *find_stray_end(const struct sp_profile *profile,
                                                          uint32_t run_id)
{
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        if (diagnostic->run_id == run_id && strcmp(diagnostic->kind, "unbalanced_regions") == 0 &&
            strcmp(diagnostic->subject ?: "", "sp_region_end") == 0)
            return diagnostic;
    }
    return NULL;
}

/* --region has loaded the regions, and selected those within it. */
static void check_regions(struct sp_comparison *comparison)
{
    for (int side = 0; side < SP_SIDES; side++) {
        const struct sp_profile *profile = comparison->sides[side].profile;
        SP_FOR_EACH (region, &profile->regions) {
            if (!region->selected)
                continue;
            const struct sp_profile_diagnostic *doubt = sp_doubt_of_region(profile, region);
            if (!doubt)
                doubt = find_stray_end(profile, region->run_id);
            if (!doubt)
                continue;
            sp_buffer_printf(&comparison->undecided_reason,
                             "run %u of %s has no whole count for the region; see its warning %s",
                             region->run_id, comparison->sides[side].name, doubt->kind);
            return;
        }
    }
}

/* Allocations that were not seen look like a saving. Unlike CPU time, they have no other count. */
static void check_unseen_heap(struct sp_comparison *comparison)
{
    const struct sp_side *after = &comparison->sides[SP_AFTER];
    SP_FOR_EACH (diagnostic, &after->profile->diagnostics) {
        if (!after->profile->runs.items[diagnostic->run_id].selected)
            continue;
        if (strcmp(diagnostic->kind, "own_allocator") != 0 &&
            strcmp(diagnostic->kind, "unseen_program") != 0)
            continue;
        sp_buffer_printf(&comparison->undecided_reason,
                         "run %u of %s lacks some allocations; see its warning %s",
                         diagnostic->run_id, after->name, diagnostic->kind);
        return;
    }
}

struct sp_error *sp_decide_gate(struct sp_comparison *comparison)
{
    const struct sp_buffer *reason = &comparison->undecided_reason;
    comparison->verdict = sp_judge_change(&comparison->whole, comparison->options.limit_percent,
                                          comparison->assumed_spread);
    check_overlap(comparison);
    if (!reason->size)
        check_endings(comparison);
    if (!comparison->is_counted)
        check_samples(comparison);
    if (!reason->size && comparison->options.filter->regions.words.count)
        check_regions(comparison);
    if (!reason->size && comparison->verdict == SP_VERDICT_PASS &&
        strcmp(comparison->event->name, "heap") == 0)
        check_unseen_heap(comparison);
    if (!reason->size && sp_comparison_drops_samples(comparison))
        SP_TRY(sp_check_filters(comparison));
    SP_TRY_ALLOC(sp_buffer_string(&comparison->undecided_reason));
    if (reason->size)
        comparison->verdict = SP_VERDICT_UNKNOWN;
    return NULL;
}
