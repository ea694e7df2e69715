#include "analyze/diff/gate_filters.h"

#include <math.h>

#include "analyze/report/overview.h"
#include "formats/base/interner.h"

enum {
    /* In percentage points. */
    MOST_SHIFT_OF_WHOLE_STACKS = 10,
    MOST_SHIFT_OF_NAMES = 30,
    /* A function with fewer samples can be absent by chance. */
    LEAST_SAMPLES_TO_MISS = 10,
    MOST_GONE_PERCENT = 5,
    /* Of all CPU time. Samples and the count differ by this much in a healthy recording. */
    UNSAMPLED_NOISE_PERCENT = 2,
};

static bool has_focus(const struct sp_comparison *comparison)
{
    return comparison->options.filter->focus.words.count > 0;
}

/* All the samples of the side's runs and event, with all their frames, as --focus sees them. */
static struct sp_filter widest_filter(const struct sp_comparison *comparison, int side)
{
    const struct sp_filter *filter = comparison->sides[side].filter;
    return (struct sp_filter){.runs = filter->runs, .event = comparison->event->name};
}

/* `*selection` stays NULL if the filter matches nothing. */
static struct sp_error *select_again(const struct sp_side *side, const struct sp_filter *filter,
                                     struct sp_selection **selection)
{
    struct sp_error *error = sp_select(side->database, filter, SP_SCOPE_ALL_RUNS, selection);
    if (sp_selection_matched_nothing(error))
        sp_error_destroy(SP_TAKE(error));
    return error;
}

/* Where only the other filters leave nothing, the function is there and costs 0. */
static struct sp_error *check_gone_focus(struct sp_comparison *comparison)
{
    const struct sp_side *after = &comparison->sides[SP_AFTER];
    struct sp_filter filter = widest_filter(comparison, SP_AFTER);
    filter.focus = comparison->options.filter->focus;
    SP_AUTO(sp_selection_destroy) struct sp_selection *anywhere = NULL;
    SP_TRY(select_again(after, &filter, &anywhere));
    if (!anywhere)
        sp_buffer_printf(&comparison->undecided_reason,
                         "--focus matches no sample of %s, so its function may have been renamed",
                         after->name);
    return NULL;
}

static struct sp_error *collect_names_after(const struct sp_comparison *comparison,
                                            struct sp_interner *names)
{
    const struct sp_filter filter = widest_filter(comparison, SP_AFTER);
    SP_AUTO(sp_selection_destroy) struct sp_selection *all = NULL;
    SP_TRY(select_again(&comparison->sides[SP_AFTER], &filter, &all));
    if (!all)
        return NULL;
    SP_AUTO_TOTALS struct sp_totals totals = {0};
    SP_TRY(sp_selection_totals(all, 0, SP_TOTALS_FUNCTIONS, &totals));
    const struct sp_profile *profile = sp_selection_profile(all);
    SP_FOR_EACH (total, &totals.rows) {
        uint32_t number;
        SP_TRY(sp_intern_string(names, profile->functions.items[total->function_id].name, &number));
    }
    return NULL;
}

/* Sets `remains`, by function id of the side before, for those that were sampled after too. */
static struct sp_error *find_remaining(const struct sp_comparison *comparison, bool *remains)
{
    const struct sp_pairing *pairing = &comparison->pairing;
    SP_AUTO_FREE bool *is_paired = calloc(pairing->functions.count, sizeof *is_paired);
    SP_TRY_ALLOC(is_paired);
    SP_FOR_EACH (function, &comparison->sides[SP_AFTER].profile->functions) {
        uint32_t number = pairing->numbers[SP_AFTER][function->id];
        is_paired[number] = number != 0;
    }
    __attribute__((cleanup(sp_interner_free))) struct sp_interner names = {0};
    SP_TRY(collect_names_after(comparison, &names));
    SP_FOR_EACH (function, &comparison->sides[SP_BEFORE].profile->functions) {
        uint32_t number;
        remains[function->id] =
            is_paired[pairing->numbers[SP_BEFORE][function->id]] ||
            sp_interner_find(&names, function->name, strlen(function->name), &number);
    }
    return NULL;
}

/* The outermost function that puts the stack in focus, if all that do so are gone; else 0. */
static uint32_t gone_function_of(const struct sp_selection *before, uint32_t stack_id,
                                 const bool *remains)
{
    const struct sp_profile *profile = sp_selection_profile(before);
    uint32_t gone = 0;
    for (uint32_t depth = 0; depth < profile->stacks.items[stack_id].depth; depth++) {
        uint32_t function_id = sp_profile_frame_at(profile, stack_id, depth)->function_id;
        if (!sp_selection_focuses_on(before, function_id))
            continue;
        if (remains[function_id])
            return 0;
        gone = function_id;
    }
    return gone;
}

static bool gone_cost_matters(const struct sp_comparison *comparison, double percent,
                              int64_t samples)
{
    /* Counts miss nothing by chance, and their limits are tight. */
    if (comparison->is_exact)
        return percent > fmin(MOST_GONE_PERCENT, comparison->options.limit_percent);
    return samples >= LEAST_SAMPLES_TO_MISS && percent > MOST_GONE_PERCENT;
}

/* A focus on several functions still matches when one of them was renamed. */
static struct sp_error *check_partly_gone_focus(struct sp_comparison *comparison)
{
    const struct sp_side *side = &comparison->sides[SP_BEFORE];
    SP_AUTO_FREE bool *remains = calloc(side->profile->functions.count, sizeof *remains);
    SP_TRY_ALLOC(remains);
    SP_TRY(find_remaining(comparison, remains));

    /* The focus may be on a function that is hidden. */
    struct sp_filter filter = *side->filter;
    filter.event = comparison->event->name;
    filter.frames = (struct sp_frame_filter){0};
    SP_AUTO(sp_selection_destroy) struct sp_selection *before = NULL;
    SP_TRY(select_again(side, &filter, &before));
    if (!before)
        return NULL;
    SP_TRY(sp_selection_load_stacks(before));
    const struct sp_profile *profile = sp_selection_profile(before);
    SP_AUTO_FREE struct sp_stack_weight *weights = NULL;
    SP_TRY(sp_profile_sum_stacks(profile, 0, &weights));

    double all_weight = 0, gone_weight = 0;
    int64_t gone_samples = 0, heaviest = -1;
    const char *example = NULL;
    for (uint32_t stack_id = 1; stack_id < profile->stacks.count; stack_id++) {
        const struct sp_stack_weight *stack = &weights[stack_id];
        all_weight += (double)stack->weight;
        if (!stack->samples)
            continue;
        uint32_t gone = gone_function_of(before, stack_id, remains);
        if (!gone)
            continue;
        gone_weight += (double)stack->weight;
        gone_samples += stack->samples;
        if (stack->weight > heaviest) {
            heaviest = stack->weight;
            example = profile->functions.items[gone].name;
        }
    }
    double percent = sp_percent(gone_weight, all_weight);
    if (gone_cost_matters(comparison, percent, gone_samples))
        sp_buffer_printf(&comparison->undecided_reason,
                         "%.0f%% of the cost in --focus was in functions that are gone, and may "
                         "have been renamed, such as %s",
                         percent, example);
    return NULL;
}

struct gone_regions {
    /* By region id of the side before: the outermost selected region around it, if that is gone. */
    const char **names;
    double all_weight, weight;
    int64_t samples;
    const char *example;
};

static struct sp_error *find_gone_regions(const struct sp_comparison *comparison, const char **gone)
{
    const struct sp_profile *before = comparison->sides[SP_BEFORE].profile;
    const struct sp_profile *after = comparison->sides[SP_AFTER].profile;
    SP_AUTO_INTERNER struct sp_interner names_after = {0};
    uint32_t number;
    SP_FOR_EACH (region, &after->regions) {
        if (region->selected)
            SP_TRY(sp_intern_string(&names_after, region->name, &number));
    }
    /* A region gets its id as it begins, so its parent comes before it. */
    SP_FOR_EACH (region, &before->regions) {
        if (!region->selected)
            continue;
        if (before->regions.items[region->parent_id].selected)
            gone[region->id] = gone[region->parent_id];
        else if (!sp_interner_find(&names_after, region->name, strlen(region->name), &number))
            gone[region->id] = region->name;
    }
    return NULL;
}

static struct sp_error *add_if_region_is_gone(void *context, const struct sp_profile_sample *sample)
{
    struct gone_regions *gone = context;
    gone->all_weight += (double)sample->weight;
    if (!gone->names[sample->region_id])
        return NULL;
    gone->weight += (double)sample->weight;
    gone->samples++;
    gone->example = gone->names[sample->region_id];
    return NULL;
}

/* --region with several names, or a pattern, still matches when one region was renamed. */
static struct sp_error *check_gone_regions(struct sp_comparison *comparison)
{
    const struct sp_profile *before = comparison->sides[SP_BEFORE].profile;
    SP_AUTO_FREE const char **names = calloc(before->regions.count, sizeof *names);
    SP_TRY_ALLOC(names);
    SP_TRY(find_gone_regions(comparison, names));
    struct gone_regions gone = {.names = names};
    SP_TRY(before->for_each_sample(before, SP_ORDER_STORED, add_if_region_is_gone, &gone));
    double percent = sp_percent(gone.weight, gone.all_weight);
    if (gone_cost_matters(comparison, percent, gone.samples))
        sp_buffer_printf(&comparison->undecided_reason,
                         "%.0f%% of the cost in --region was in regions that are gone, and may "
                         "have been renamed, such as %s",
                         percent, gone.example);
    return NULL;
}

/* --focus and --ignore miss a function in a stack that is cut or unnamed, which matters if the
 * sides differ. */
static void check_stacks(struct sp_comparison *comparison)
{
    double whole[SP_SIDES], named[SP_SIDES];
    for (int side = 0; side < SP_SIDES; side++) {
        struct sp_profile_figures all = sp_overview_of(comparison->sides[side].profile).recorded;
        double taken = (double)(all.samples - all.unsampled_rows);
        whole[side] = sp_percent((double)all.complete_samples, taken);
        named[side] = 100 - sp_percent((double)all.unnamed_samples, taken);
    }
    bool cut = fabs(whole[SP_BEFORE] - whole[SP_AFTER]) > MOST_SHIFT_OF_WHOLE_STACKS;
    bool unnamed = fabs(named[SP_BEFORE] - named[SP_AFTER]) > MOST_SHIFT_OF_NAMES;
    const double *shares = cut ? whole : named;
    if (cut || unnamed)
        sp_buffer_printf(&comparison->undecided_reason,
                         "%.0f%% of the samples have %s before and %.0f%% after, so %s does "
                         "not see the sides alike",
                         shares[SP_BEFORE], cut ? "a whole stack" : "a name", shares[SP_AFTER],
                         has_focus(comparison) ? "--focus" : "--ignore");
}

/* Whether the focus was running already when the counting was resumed. */
static struct sp_error *focus_precedes_resume(const struct sp_side *side, bool *precedes)
{
    const struct sp_profile *profile = side->profile;
    if (!sp_profile_has_paused_counts(profile))
        return NULL;
    SP_AUTO_FREE struct sp_stack_weight *weights = NULL;
    SP_TRY(sp_profile_sum_stacks(profile, 0, &weights));
    for (uint32_t id = 1; id < profile->stacks.count; id++) {
        if (weights[id].samples &&
            sp_selection_focuses_on(side->selection, sp_profile_root_function(profile, id)))
            *precedes = true;
    }
    return NULL;
}

struct cut_stacks {
    bool are_all;
    double weight;
};

static struct sp_error *add_if_cut(void *context, const struct sp_profile_sample *sample)
{
    struct cut_stacks *cut = context;
    if (cut->are_all || sp_profile_lacks_callers(sample->unwind))
        cut->weight += (double)sample->weight;
    return NULL;
}

/* The cost in cut stacks that --focus alone leaves out. */
static struct sp_error *sum_cut_stacks(const struct sp_comparison *comparison, int side,
                                       bool all_are_cut, double *cost)
{
    const struct sp_side *opened = &comparison->sides[side];
    struct sp_filter filter = *opened->filter;
    filter.event = comparison->event->name;
    filter.focus = (struct sp_filter_words){0};
    SP_AUTO(sp_selection_destroy) struct sp_selection *unfocused = NULL;
    SP_TRY(select_again(opened, &filter, &unfocused));
    *cost = 0;
    if (!unfocused)
        return NULL;
    const struct sp_profile *profile = sp_selection_profile(unfocused);
    struct cut_stacks all = {.are_all = all_are_cut}, in_focus = all;
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, add_if_cut, &all));
    SP_TRY(
        opened->profile->for_each_sample(opened->profile, SP_ORDER_STORED, add_if_cut, &in_focus));
    *cost = (all.weight - in_focus.weight) / sp_side_divisor(comparison, side);
    return NULL;
}

/* Counts pass only if they would, had all the growth in cut stacks been under the focus. */
static struct sp_error *check_cut_counts(struct sp_comparison *comparison)
{
    bool all_are_cut = false;
    for (int side = 0; side < SP_SIDES; side++)
        SP_TRY(focus_precedes_resume(&comparison->sides[side], &all_are_cut));
    double before, after;
    SP_TRY(sum_cut_stacks(comparison, SP_BEFORE, all_are_cut, &before));
    SP_TRY(sum_cut_stacks(comparison, SP_AFTER, all_are_cut, &after));
    const struct sp_change *whole = &comparison->whole;
    if (sp_exceeds_limit(whole->before, whole->after + after - before,
                         comparison->options.limit_percent))
        sp_buffer_printf(&comparison->undecided_reason,
                         "the cost in stacks that are not whole grew by %s, and may be under "
                         "--focus; see `sp-analyze info`",
                         sp_quantity(sp_measure_of(comparison->event), after - before).text);
    return NULL;
}

/* Of one side, in the comparison's unit. */
struct cpu_time {
    double all;
    double unseen; /* what may or may not belong to the selection */
};

/* What the kernel counted and no row holds, as in a database of version 1. */
static double time_without_rows(const struct sp_profile *profile)
{
    double missing = 0;
    SP_FOR_EACH (event, &profile->events) {
        const struct sp_profile_run *run = &profile->runs.items[event->run_id];
        if (event->selected && sp_run_is_counted(profile, run))
            missing += fmax((double)run->cpu_time_ns - (double)event->recorded.weight, 0);
    }
    return missing;
}

struct unsampled_sum {
    const struct sp_profile *filtered;
    const bool *process_is_selected; /* by id: in any of its threads */
    double weight;
};

/* A row's thread may be unknown, with tid 0, and its process too, with pid 0. */
static struct sp_error *add_if_unsampled(void *context, const struct sp_profile_sample *sample)
{
    struct unsampled_sum *sum = context;
    if (sample->unwind != SP_PROFILE_UNSAMPLED)
        return NULL;
    const struct sp_profile_thread *thread = &sum->filtered->threads.items[sample->thread_id];
    const struct sp_profile_process *process = sp_profile_process_of(sum->filtered, thread->id);
    bool may_be_selected = !thread->tid && (!process->pid || sum->process_is_selected[process->id]);
    if (thread->selected || may_be_selected)
        sum->weight += (double)sample->weight;
    return NULL;
}

/* The unsampled rows that the filters on threads and time do not rule out. */
static struct sp_error *sum_unsampled_rows(const struct sp_comparison *comparison, int side,
                                           double *weight)
{
    const struct sp_side *opened = &comparison->sides[side];
    struct sp_filter filter = widest_filter(comparison, side);
    filter.from = opened->filter->from;
    filter.to = opened->filter->to;
    SP_AUTO(sp_selection_destroy) struct sp_selection *in_time = NULL;
    SP_TRY(select_again(opened, &filter, &in_time));
    *weight = 0;
    if (!in_time)
        return NULL;

    SP_AUTO_FREE bool *process_is_selected = calloc(opened->profile->processes.count, sizeof(bool));
    SP_TRY_ALLOC(process_is_selected);
    SP_FOR_EACH (thread, &opened->profile->threads) {
        if (thread->selected)
            process_is_selected[thread->process_id] = true;
    }
    struct unsampled_sum sum = {opened->profile, process_is_selected, 0};
    const struct sp_profile *profile = sp_selection_profile(in_time);
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, add_if_unsampled, &sum));
    *weight = sum.weight;
    return NULL;
}

static struct sp_error *measure_cpu_time(const struct sp_comparison *comparison, int side,
                                         struct cpu_time *time)
{
    const struct sp_profile *profile = comparison->sides[side].profile;
    struct sp_overview selected = sp_overview_of(profile);
    double unseen = 0;
    if (selected.recorded.unsampled_rows)
        SP_TRY(sum_unsampled_rows(comparison, side, &unseen));
    /* The rows that pass the filters are part of the cost already. */
    if (comparison->unsampled_rows[side])
        unseen -= (double)selected.shown.unsampled_weight;
    double missing = time_without_rows(profile);
    unseen += missing;
    double divisor = sp_side_divisor(comparison, side);
    time->all = ((double)selected.recorded.weight + missing) / divisor;
    time->unseen = unseen / divisor;
    return NULL;
}

/* A verdict stands only if it would, had all of the change in unseen time been in the selection. */
static struct sp_error *check_unsampled_time(struct sp_comparison *comparison)
{
    struct cpu_time before, after;
    SP_TRY(measure_cpu_time(comparison, SP_BEFORE, &before));
    SP_TRY(measure_cpu_time(comparison, SP_AFTER, &after));
    double growth = after.unseen - before.unseen;
    if (sp_percent(fabs(growth), before.all) <= UNSAMPLED_NOISE_PERCENT)
        return NULL;
    const struct sp_change *whole = &comparison->whole;
    double limit = comparison->options.limit_percent;
    bool exceeds = sp_exceeds_limit(whole->before, whole->after + growth, limit);
    if (exceeds == sp_exceeds_limit(whole->before, whole->after, limit))
        return NULL;
    enum sp_measure measure = sp_measure_of(comparison->event);
    sp_buffer_printf(&comparison->undecided_reason,
                     "CPU time without samples went from %s to %s, and the filters cannot tell "
                     "how much of that is theirs; see `sp-analyze info` for how to sample it",
                     sp_quantity(measure, before.unseen).text,
                     sp_quantity(measure, after.unseen).text);
    return NULL;
}

struct sp_error *sp_check_filters(struct sp_comparison *comparison)
{
    const struct sp_buffer *reason = &comparison->undecided_reason;
    if (has_focus(comparison) || comparison->options.filter->ignored.words.count)
        check_stacks(comparison);
    if (has_focus(comparison)) {
        if (!reason->size && !comparison->samples[SP_AFTER])
            SP_TRY(check_gone_focus(comparison));
        if (!reason->size && comparison->verdict == SP_VERDICT_PASS)
            SP_TRY(check_partly_gone_focus(comparison));
        if (!reason->size && comparison->verdict == SP_VERDICT_PASS && comparison->is_exact)
            SP_TRY(check_cut_counts(comparison));
    }
    if (!reason->size && comparison->verdict == SP_VERDICT_PASS &&
        comparison->options.filter->regions.words.count)
        SP_TRY(check_gone_regions(comparison));
    if (!reason->size && strcmp(comparison->event->name, "cpu") == 0)
        SP_TRY(check_unsampled_time(comparison));
    return NULL;
}
