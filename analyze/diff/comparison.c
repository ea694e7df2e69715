#include "analyze/diff/comparison.h"

#include <math.h>

#include "analyze/diff/gate.h"
#include "analyze/query/recorded_time.h"
#include "analyze/report/call_sites.h"
#include "formats/base/map.h"

enum {
    LEAST_SAMPLES_TO_TEST = 10,
};

/* With one run a side. Starting a program varies, which matters for short runs. */
#define ERROR_OF_ONE_COUNT_NS 10e6

#define SAME_LENGTH_TOLERANCE 0.001

/* The samples of one stack and one stored event, and so of one run. */
struct tally {
    uint32_t event_id, stack_id;
    uint32_t self_function_id; /* the leaf's, or for a wait the one that `top` charges */
    double weight, variance;
    int64_t samples;
};

struct tallies {
    const struct sp_profile *profile;
    struct sp_call_sites sites; /* only where waits are compared */
    bool waits_are_exact;
    SP_VECTOR(struct tally) rows; /* by event */
    struct sp_map places;
    double variance;
    int64_t unsampled_rows;
};

/* A function's cost, or at place 0 the whole's. */
struct account {
    struct sp_cost costs[SP_SIDES];
    int64_t samples;
    double run_weight, run_variance;
    const struct tally *last_charged;
};

struct comparison_work {
    struct sp_comparison *comparison;
    struct tallies tallies[SP_SIDES];
    SP_VECTOR(struct account) accounts;
    struct sp_cost counts[SP_SIDES]; /* by the kernel */
    double typical_variance;         /* of one sample */
};

static void free_work(struct comparison_work *work)
{
    for (int side = 0; side < SP_SIDES; side++) {
        sp_vector_free(&work->tallies[side].rows);
        sp_map_free(&work->tallies[side].places);
        sp_call_sites_free(&work->tallies[side].sites);
    }
    sp_vector_free(&work->accounts);
}

static const struct sp_profile_frame *self_frame(struct tallies *tallies,
                                                 const struct sp_profile_sample *sample)
{
    if (tallies->profile->event->is_wait)
        return sp_charged_frame(&tallies->sites, sample);
    return sp_profile_frame_at(tallies->profile, sample->stack_id, 0);
}

static struct sp_error *tally_sample(void *context, const struct sp_profile_sample *sample)
{
    struct tallies *tallies = context;
    struct sp_map_entry *place =
        sp_map_insert(&tallies->places, (uint64_t)sample->stored_event_id << 32 | sample->stack_id);
    SP_TRY_ALLOC(place);
    if (!place->value) {
        const struct tally first = {.event_id = sample->stored_event_id,
                                    .stack_id = sample->stack_id,
                                    .self_function_id = self_frame(tallies, sample)->function_id};
        SP_TRY(sp_vector_push(&tallies->rows, first));
        place->value = tallies->rows.count;
    }
    /* An allocation taken with chance p has the weight size / p. If that is its size, it is exact.
     */
    double weight = (double)sample->weight;
    double variance = weight * fmax(weight - fmax((double)sample->size, 0), 0);
    if (tallies->waits_are_exact && tallies->profile->events.items[sample->stored_event_id].is_wait)
        variance = 0;
    const struct sp_profile_event *event = &tallies->profile->events.items[sample->event_id];
    if (sp_event_is_exact(&tallies->profile->runs.items[event->run_id], event))
        variance = 0;
    struct tally *tally = &tallies->rows.items[place->value - 1];
    tally->weight += weight;
    tally->variance += variance;
    tally->samples++;
    tallies->variance += variance;
    if (sample->unwind == SP_PROFILE_UNSAMPLED)
        tallies->unsampled_rows++;
    return NULL;
}

static int compare_tallies(const void *first, const void *second)
{
    const struct tally *a = first, *b = second;
    if (a->event_id != b->event_id)
        return SP_COMPARE(a->event_id, b->event_id);
    return SP_COMPARE(a->stack_id, b->stack_id);
}

static struct sp_error *tally_side(struct comparison_work *work, int side)
{
    struct sp_comparison *comparison = work->comparison;
    const struct sp_profile *profile = comparison->sides[side].profile;
    struct tallies *tallies = &work->tallies[side];
    uint32_t *sampled = calloc(profile->functions.count, sizeof *sampled);
    SP_TRY_ALLOC(sampled);
    comparison->pairing.numbers[side] = sampled;
    tallies->profile = profile;
    if (profile->event->is_wait)
        SP_TRY(sp_call_sites_init(&tallies->sites, profile));
    /* Waits are timed, not sampled. With one run a side, their number is the only gauge of noise.
     */
    tallies->waits_are_exact = SP_MIN(comparison->runs[SP_BEFORE], comparison->runs[SP_AFTER]) > 1;
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, tally_sample, tallies));
    sp_vector_sort(&tallies->rows, compare_tallies);
    SP_FOR_EACH (tally, &tallies->rows) {
        comparison->samples[side] += tally->samples;
        for (uint32_t depth = 0; depth < profile->stacks.items[tally->stack_id].depth; depth++)
            sampled[sp_profile_frame_at(profile, tally->stack_id, depth)->function_id] = 1;
    }
    sampled[0] = 0;
    if (comparison->samples[side])
        work->typical_variance =
            fmax(work->typical_variance, tallies->variance / (double)comparison->samples[side]);
    comparison->unsampled_rows[side] = tallies->unsampled_rows;
    comparison->samples[side] -= tallies->unsampled_rows;
    return NULL;
}

static void charge(struct account *account, const struct tally *tally)
{
    if (account->last_charged == tally)
        return;
    account->last_charged = tally;
    account->run_weight += tally->weight;
    account->run_variance += tally->variance;
    account->samples += tally->samples;
}

static void charge_stack(struct comparison_work *work, int side, const struct tally *tally)
{
    const struct sp_comparison *comparison = work->comparison;
    const struct sp_profile *profile = comparison->sides[side].profile;
    const uint32_t *numbers = comparison->pairing.numbers[side];
    charge(&work->accounts.items[0], tally);
    if (!comparison->options.by_total) {
        charge(&work->accounts.items[numbers[tally->self_function_id]], tally);
        return;
    }
    for (uint32_t depth = 0; depth < profile->stacks.items[tally->stack_id].depth; depth++) {
        uint32_t function_id = sp_profile_frame_at(profile, tally->stack_id, depth)->function_id;
        charge(&work->accounts.items[numbers[function_id]], tally);
    }
}

static struct sp_error *add_run(struct comparison_work *work, int side,
                                const struct sp_profile_run *run)
{
    struct sp_comparison *comparison = work->comparison;
    const struct sp_profile *profile = comparison->sides[side].profile;
    int64_t ns;
    SP_TRY(sp_recorded_time(comparison->sides[side].database, run->id, run->window, &ns));
    double seconds = (double)ns / 1e9;
    if (comparison->options.per_second && seconds <= 0)
        return sp_error_new("run %u of %s recorded no time%s, so it has no cost per second",
                            run->id, comparison->sides[side].name,
                            profile->narrowed ? " within the filters" : "");
    double scale = comparison->options.per_second ? 1 / seconds : 1;
    if (comparison->is_counted) {
        /* Half of the error, as a 95% interval, falls to each side. */
        double error_ns = sp_has_one_run_a_side(comparison) ? ERROR_OF_ONE_COUNT_NS : 0;
        sp_cost_add_run(&work->counts[side], (double)run->cpu_time_ns * scale,
                        pow(error_ns * scale / 1.96, 2) / 2);
    }
    SP_FOR_EACH (tally, &work->tallies[side].rows)
        if (profile->events.items[tally->event_id].run_id == run->id)
            charge_stack(work, side, tally);
    SP_FOR_EACH (account, &work->accounts) {
        /* One sample more on each side, or a cost of 0 would look certain. */
        double variance = account->run_variance;
        if (!account->costs[side].runs)
            variance += work->typical_variance;
        sp_cost_add_run(&account->costs[side], account->run_weight * scale,
                        variance * scale * scale);
        account->run_weight = 0;
        account->run_variance = 0;
    }
    return NULL;
}

static struct sp_change change_of(const struct comparison_work *work, const struct account *account)
{
    const struct sp_comparison *comparison = work->comparison;
    double sample_variance = work->typical_variance;
    if (comparison->options.per_second) {
        double shorter_run =
            fmin(comparison->seconds[SP_BEFORE] / (double)comparison->runs[SP_BEFORE],
                 comparison->seconds[SP_AFTER] / (double)comparison->runs[SP_AFTER]);
        sample_variance /= shorter_run * shorter_run;
    }
    return sp_compare_costs(&account->costs[SP_BEFORE], &account->costs[SP_AFTER], sample_variance);
}

static int compare_changes(const void *first, const void *second)
{
    const struct sp_function_change *a = first, *b = second;
    if (a->significant != b->significant)
        return a->significant ? -1 : 1;
    double a_size = fabs(a->change.after - a->change.before);
    double b_size = fabs(b->change.after - b->change.before);
    if (b_size != a_size)
        return SP_COMPARE(b_size, a_size);
    if (b->change.after != a->change.after)
        return SP_COMPARE(b->change.after, a->change.after);
    int order = strcmp(a->function->name, b->function->name);
    if (order != 0)
        return order;
    return SP_COMPARE(a->function, b->function);
}

static struct sp_error *compare_functions(struct comparison_work *work)
{
    struct sp_comparison *comparison = work->comparison;
    SP_AUTO_VECTOR SP_VECTOR(double) p_values = {0};
    for (size_t number = 1; number < work->accounts.count; number++) {
        const struct account *account = &work->accounts.items[number];
        if (!account->samples)
            continue;
        struct sp_function_change change = {
            .function = &comparison->pairing.functions.items[number],
            .change = change_of(work, account),
            /* For now, whether it is tested: the many rare functions would only blunt the test. */
            .significant = account->samples >= LEAST_SAMPLES_TO_TEST || work->typical_variance == 0,
        };
        SP_TRY(sp_vector_push(&comparison->functions, change));
        if (change.significant)
            SP_TRY(sp_vector_push(&p_values, change.change.p_value));
    }
    double threshold = sp_discovery_threshold(p_values.items, p_values.count);
    SP_FOR_EACH (function, &comparison->functions)
        function->significant = function->significant && function->change.p_value <= threshold;
    sp_vector_sort(&comparison->functions, compare_changes);
    return NULL;
}

static struct sp_error *choose_event(struct sp_comparison *comparison)
{
    const struct sp_side *before = &comparison->sides[SP_BEFORE],
                         *after = &comparison->sides[SP_AFTER];
    const struct sp_profile_event *first = before->profile->event, *second = after->profile->event;
    comparison->event = first->id ? first : second;
    if (first->id && second->id &&
        (strcmp(first->name, second->name) != 0 || first->unit != second->unit))
        return sp_error_new("cannot compare %s (%s) in %s with %s (%s) in %s; choose with --event",
                            first->name, first->unit_name, before->name, second->name,
                            second->unit_name, after->name);
    return NULL;
}

bool sp_run_is_counted(const struct sp_profile *profile, const struct sp_profile_run *run)
{
    if (run->cpu_time_ns <= 0 || !run->intact)
        return false;
    SP_FOR_EACH (gap, &profile->gaps) {
        if (gap->run_id == run->id && strcmp(gap->reason, "paused") == 0)
            return false;
    }
    SP_FOR_EACH (event, &profile->events) {
        if (event->selected && event->run_id == run->id)
            return strcmp(event->name, "cpu") == 0;
    }
    return false;
}

static bool count_is_what_is_compared(const struct sp_comparison *comparison)
{
    if (sp_comparison_drops_samples(comparison))
        return false;
    for (int side = 0; side < SP_SIDES; side++) {
        const struct sp_profile *profile = comparison->sides[side].profile;
        SP_FOR_EACH (run, &profile->runs) {
            if (run->selected && !sp_run_is_counted(profile, run))
                return false;
        }
    }
    return true;
}

/* These count what the program does, however fast the machine is. */
static bool counts_work(const struct sp_profile_event *event)
{
    static const char *const names[] = {"heap", "instructions", "branches", "branch-instructions"};
    for (size_t i = 0; i < SP_COUNT_OF(names); i++) {
        if (strcmp(event->name, names[i]) == 0)
            return true;
    }
    return false;
}

static struct sp_error *measure_side(struct sp_comparison *comparison, int side)
{
    const struct sp_side *opened = &comparison->sides[side];
    SP_FOR_EACH (run, &opened->profile->runs) {
        if (!run->selected)
            continue;
        int64_t ns;
        SP_TRY(sp_recorded_time(opened->database, run->id, run->window, &ns));
        comparison->seconds[side] += fmax((double)ns / 1e9, 0);
        comparison->runs[side]++;
        if (!comparison->event->id || !sp_event_is_exact(run, comparison->event))
            comparison->is_exact = false;
    }
    if (!comparison->runs[side])
        return sp_error_new("%s holds no run", opened->name);
    return NULL;
}

static bool sides_differ_in_length(const struct sp_comparison *comparison)
{
    double before = comparison->seconds[SP_BEFORE] / (double)comparison->runs[SP_BEFORE];
    double after = comparison->seconds[SP_AFTER] / (double)comparison->runs[SP_AFTER];
    return fabs(after - before) > SAME_LENGTH_TOLERANCE * before;
}

struct sp_error *sp_compare(struct sp_comparison *comparison)
{
    __attribute__((cleanup(free_work))) struct comparison_work work = {.comparison = comparison};
    const struct sp_profile *profiles[] = {comparison->sides[SP_BEFORE].profile,
                                           comparison->sides[SP_AFTER].profile};
    SP_TRY(choose_event(comparison));
    comparison->is_exact = true;
    for (int side = 0; side < SP_SIDES; side++)
        SP_TRY(measure_side(comparison, side));
    if (comparison->options.may_go_per_second && sides_differ_in_length(comparison))
        comparison->options.per_second = true;
    for (int side = 0; side < SP_SIDES; side++)
        SP_TRY(tally_side(&work, side));
    comparison->is_counted = count_is_what_is_compared(comparison);
    comparison->assumed_spread = 1;
    if (sp_has_one_run_a_side(comparison) && !counts_work(comparison->event))
        comparison->assumed_spread = SP_WIDEST_SPREAD_OF_RUNS;
    SP_TRY(sp_pair_functions(profiles, &comparison->pairing));
    SP_TRY(sp_vector_resize(&work.accounts, comparison->pairing.functions.count));
    for (int side = 0; side < SP_SIDES; side++)
        SP_FOR_EACH (run, &profiles[side]->runs)
            if (run->selected)
                SP_TRY(add_run(&work, side, run));
    if (comparison->is_counted)
        comparison->whole = sp_compare_costs(&work.counts[SP_BEFORE], &work.counts[SP_AFTER], 0);
    else
        comparison->whole = change_of(&work, &work.accounts.items[0]);
    SP_TRY(compare_functions(&work));
    return sp_decide_gate(comparison);
}

void sp_comparison_free(struct sp_comparison *comparison)
{
    sp_pairing_free(&comparison->pairing);
    sp_vector_free(&comparison->functions);
    sp_buffer_free(&comparison->undecided_reason);
}
