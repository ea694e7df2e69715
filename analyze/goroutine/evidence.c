#include "analyze/goroutine/evidence.h"

/* tests/bench/go_errors.py measures what these lead to. */
enum {
    /* The reads around a sample are this near to it, unless the recorder is held up. */
    NEAR_NS = 300000,
    /* Only samples have near reads on both sides. Trials with neighbours that are this near stand
     * in for them. */
    TRIAL_NEAR_NS = 2500000,
    MOMENTS_A_CALLER = 3,
    FEWEST_TRIALS = 16,
    TRIALS_A_MISTAKE = 500,
    /* Programs change their ways, so earlier batches count for no more trials than this. */
    MOST_EARLIER_TRIALS = 1000,
    /* Past this many callers, a place's list is no longer kept whole. */
    MOST_CALLERS = 64,
};

void sp_go_evidence_free(struct sp_go_evidence *evidence)
{
    SP_MAP_FOR_EACH (entry, &evidence->places) {
        struct sp_go_stack_place *place = entry->pointer;
        if (place)
            sp_vector_free(&place->callers);
        free(place);
    }
    sp_map_free(&evidence->places);
    sp_vector_free(&evidence->sightings);
}

static uint64_t key_of(uint64_t function, uint32_t depth)
{
    return depth + function * UINT64_C(0x9e3779b97f4a7c15);
}

const struct sp_go_stack_place *sp_go_place_at(const struct sp_go_evidence *evidence,
                                               uint64_t function, uint32_t depth)
{
    return sp_map_pointer(&evidence->places, key_of(function, depth));
}

/* Collecting. */

void sp_go_evidence_begin(struct sp_go_evidence *evidence)
{
    evidence->sightings.count = 0;
}

static bool are_within(struct sp_go_moment a, struct sp_go_moment b, uint64_t distance_ns)
{
    return a.tid == b.tid &&
           SP_MAX(a.time_ns, b.time_ns) - SP_MIN(a.time_ns, b.time_ns) <= distance_ns;
}

static struct sp_error *add_caller(struct sp_go_stack_place *place, uint32_t site)
{
    SP_FOR_EACH (caller, &place->callers) {
        if (*caller == site)
            return NULL;
    }
    return place->callers.count <= MOST_CALLERS ? sp_vector_push(&place->callers, site) : NULL;
}

struct sp_error *sp_go_evidence_add(struct sp_go_evidence *evidence, uint64_t function,
                                    struct sp_go_frame caller, struct sp_go_moment moment)
{
    const struct sp_go_sighting sighting = {key_of(function, caller.depth), moment, caller.site};
    struct sp_map_entry *entry = sp_map_insert(&evidence->places, sighting.place);
    SP_TRY_ALLOC(entry);
    if (!entry->pointer)
        SP_TRY_ALLOC(entry->pointer = calloc(1, sizeof(struct sp_go_stack_place)));
    struct sp_go_stack_place *place = entry->pointer;
    if (!place->moments || !are_within(place->last_moment, moment, NEAR_NS)) {
        place->moments++;
        place->last_moment = moment;
    }
    SP_TRY(add_caller(place, caller.site));
    return sp_vector_push(&evidence->sightings, sighting);
}

/* Trying the neighbours' rule. */

static int compare_sightings(const void *first, const void *second)
{
    const struct sp_go_sighting *a = first, *b = second;
    if (a->place != b->place)
        return SP_COMPARE(a->place, b->place);
    if (a->moment.tid != b->moment.tid)
        return SP_COMPARE(a->moment.tid, b->moment.tid);
    if (a->moment.time_ns != b->moment.time_ns)
        return SP_COMPARE(a->moment.time_ns, b->moment.time_ns);
    return SP_COMPARE(a->caller, b->caller);
}

/* Whether the sightings on two sides of one have its place and thread, and one caller. */
static bool agree_around(const struct sp_go_sighting *before, const struct sp_go_sighting *middle,
                         const struct sp_go_sighting *after)
{
    return before->place == middle->place && after->place == middle->place &&
           before->moment.tid == middle->moment.tid && after->moment.tid == middle->moment.tid &&
           before->caller == after->caller;
}

static void count_trial(struct sp_go_trials *trials, const struct sp_go_sighting *before,
                        const struct sp_go_sighting *middle, const struct sp_go_sighting *after)
{
    if (!agree_around(before, middle, after))
        return;
    trials->all++;
    if (middle->caller != before->caller)
        trials->wrong++;
}

/* `sighting` has a neighbour on each side, before `end`. */
static void try_neighbours(struct sp_go_stack_place *place, const struct sp_go_sighting *sighting,
                           const struct sp_go_sighting *end)
{
    const struct sp_go_sighting *before = sighting - 1, *after = sighting + 1;
    struct sp_go_moment moment = sighting->moment;
    if (are_within(before->moment, moment, TRIAL_NEAR_NS) &&
        are_within(after->moment, moment, TRIAL_NEAR_NS))
        count_trial(&place->trials[SP_GO_BOTH_NEAR], before, sighting, after);
    bool follows_near_one = are_within(before->moment, moment, NEAR_NS);
    if (follows_near_one || are_within(after->moment, moment, NEAR_NS))
        count_trial(&place->trials[SP_GO_ONE_NEAR], before, sighting, after);
    if (follows_near_one)
        return;
    while (after + 1 < end && after->place == sighting->place &&
           are_within(after->moment, moment, NEAR_NS))
        after++;
    if (!are_within(after->moment, moment, NEAR_NS))
        count_trial(&place->trials[SP_GO_NEITHER_NEAR], before, sighting, after);
}

static void fade(struct sp_go_trials *trials)
{
    if (trials->all <= MOST_EARLIER_TRIALS)
        return;
    trials->wrong = (uint32_t)((uint64_t)trials->wrong * MOST_EARLIER_TRIALS / trials->all);
    trials->all = MOST_EARLIER_TRIALS;
}

void sp_go_evidence_end(struct sp_go_evidence *evidence)
{
    /* Nearly all places have one caller, and need no neighbours. */
    size_t count = 0;
    SP_FOR_EACH (sighting, &evidence->sightings) {
        const struct sp_go_stack_place *place = sp_map_pointer(&evidence->places, sighting->place);
        if (place->callers.count > 1)
            evidence->sightings.items[count++] = *sighting;
    }
    evidence->sightings.count = count;
    sp_vector_sort(&evidence->sightings, compare_sightings);

    const struct sp_go_sighting *sightings = evidence->sightings.items;
    for (size_t i = 0; i + 1 < count; i++) {
        struct sp_go_stack_place *place = sp_map_pointer(&evidence->places, sightings[i].place);
        if (i && sightings[i - 1].place == sightings[i].place) {
            try_neighbours(place, &sightings[i], &sightings[count]);
            continue;
        }
        for (size_t nearness = 0; nearness < SP_GO_NEARNESS_COUNT; nearness++)
            fade(&place->trials[nearness]);
    }
}

/* Judging. */

bool sp_go_has_all_callers(const struct sp_go_stack_place *place)
{
    return place->callers.count <= MOST_CALLERS &&
           place->moments >= place->callers.count * MOMENTS_A_CALLER;
}

/* What holds for neighbours that are further off holds for nearer ones. But a program that repeats
 * itself in step with the samples fails only the nearer trials, so those must pass too. */
static bool trusts_neighbours(const struct sp_go_stack_place *place, enum sp_go_nearness nearness)
{
    for (size_t i = 0; i < SP_GO_NEARNESS_COUNT; i++) {
        struct sp_go_trials trials = place->trials[i];
        if ((uint64_t)trials.wrong * TRIALS_A_MISTAKE > trials.all)
            return false;
        if (i >= nearness && trials.all >= FEWEST_TRIALS)
            return true;
    }
    return false;
}

static size_t first_after(const struct sp_go_evidence *evidence,
                          const struct sp_go_sighting *sought)
{
    size_t low = 0, high = evidence->sightings.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_sightings(&evidence->sightings.items[middle], sought) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint32_t sp_go_caller_at(const struct sp_go_evidence *evidence, uint64_t function, uint32_t depth,
                         struct sp_go_moment moment)
{
    const struct sp_go_stack_place *place = sp_go_place_at(evidence, function, depth);
    if (!place)
        return 0;
    if (place->callers.count == 1)
        return sp_go_has_all_callers(place) ? place->callers.items[0] : 0;

    const struct sp_go_sighting sample = {key_of(function, depth), moment, 0};
    size_t index = first_after(evidence, &sample);
    if (!index || index == evidence->sightings.count)
        return 0;
    const struct sp_go_sighting *after = &evidence->sightings.items[index], *before = after - 1;
    bool is_before_near = are_within(before->moment, moment, NEAR_NS);
    bool is_after_near = are_within(after->moment, moment, NEAR_NS);
    enum sp_go_nearness nearness = SP_GO_NEITHER_NEAR;
    if (is_before_near && is_after_near)
        nearness = SP_GO_BOTH_NEAR;
    else if (is_before_near || is_after_near)
        nearness = SP_GO_ONE_NEAR;
    return agree_around(before, &sample, after) && trusts_neighbours(place, nearness)
               ? after->caller
               : 0;
}
