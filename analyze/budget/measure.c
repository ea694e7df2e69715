#include "analyze/budget/measure.h"

#include "analyze/budget/absent_function.h"
#include "analyze/budget/capture.h"
#include "analyze/query/heap_peak.h"
#include "formats/base/interner.h"

/* What is needed of a sample. Every limit passes over all of them. */
struct sample_cost {
    int64_t weight, time_ns, released_ns;
    uint32_t stack_id, region_id;
    bool lacks_callers, is_unsampled;
};

/* A block is made or released. */
struct live_change {
    int64_t time_ns, bytes;
    const struct sample_cost *block;
};

enum membership {
    OUTSIDE,
    POSSIBLY_INSIDE,
    INSIDE,
};

/* One event of one run. */
struct event_costs {
    const struct sp_database *database;
    const struct sp_module_search *search;
    /* With every frame, or a function that is hidden would cost nothing. */
    struct sp_filter filter;
    struct sp_selection *selection;
    const struct sp_profile *profile;
    /* The same stacks without the hidden frames, to name the largest parts of a sum. */
    struct sp_selection *hiding_selection; /* NULL if none are hidden */
    const struct sp_profile *shown;
    bool is_heap, is_estimated;
    SP_VECTOR(struct sample_cost) costs;
    SP_VECTOR(struct live_change) changes; /* in order; empty until a peak is asked for */

    /* By id: what is in the part that was marked last. */
    const json_t *marked_part;
    SP_VECTOR(bool) functions, stacks, regions;
    bool has_region, may_precede_resume;
    const struct sp_profile_diagnostic *region_doubt;

    SP_VECTOR(int64_t) shares; /* of the last sum, by leaf function in `shown` */

    struct sp_recorded_code *code; /* NULL until a function is in no sample */
    struct sp_defined_functions defined;
};

static void free_costs(struct event_costs *self)
{
    sp_defined_functions_free(&self->defined);
    sp_recorded_code_destroy(self->code);
    sp_selection_destroy(self->selection);
    sp_selection_destroy(self->hiding_selection);
    sp_vector_free(&self->costs);
    sp_vector_free(&self->changes);
    sp_vector_free(&self->functions);
    sp_vector_free(&self->stacks);
    sp_vector_free(&self->regions);
    sp_vector_free(&self->shares);
}

static struct sp_error *keep_cost(void *context, const struct sp_profile_sample *sample)
{
    struct event_costs *self = context;
    if (self->is_heap && sample->weight != sample->size)
        self->is_estimated = true;
    const struct sample_cost cost = {.weight = sample->weight,
                                     .time_ns = sample->time_ns,
                                     .released_ns = sp_released_ns(self->profile, sample),
                                     .stack_id = sample->stack_id,
                                     .region_id = sample->region_id,
                                     .lacks_callers = sp_profile_lacks_callers(sample->unwind),
                                     .is_unsampled = sample->unwind == SP_PROFILE_UNSAMPLED};
    return sp_vector_push(&self->costs, cost);
}

static struct sp_error *load_shown_stacks(struct event_costs *self, const struct sp_filter *filter)
{
    const struct sp_frame_filter *frames = &filter->frames;
    self->shown = self->profile;
    if (!frames->mine && !frames->no_inlines && !frames->hidden_functions.words.count &&
        !frames->hidden_modules.words.count)
        return NULL;
    SP_TRY(sp_select(self->database, filter, SP_SCOPE_ONE_EVENT, &self->hiding_selection));
    self->shown = sp_selection_profile(self->hiding_selection);
    return sp_selection_load_stacks(self->hiding_selection);
}

static struct sp_error *load_costs(struct event_costs *self, const struct sp_filter *filter)
{
    self->filter = *filter;
    self->filter.frames = (struct sp_frame_filter){0};
    SP_TRY(sp_select(self->database, &self->filter, SP_SCOPE_ONE_EVENT, &self->selection));
    const struct sp_profile *profile = sp_selection_profile(self->selection);
    self->profile = profile;
    self->is_heap = strcmp(filter->event, "heap") == 0;
    SP_FOR_EACH (run, &profile->runs)
        if (run->selected && run != profile->run)
            return sp_error_usage("a budget is for one run, and --run chooses several");
    SP_TRY(sp_selection_load_stacks(self->selection));
    SP_TRY(sp_selection_load_regions(self->selection));
    SP_TRY(load_shown_stacks(self, filter));
    SP_TRY(sp_vector_resize(&self->functions, profile->functions.count));
    SP_TRY(sp_vector_resize(&self->shares, self->shown->functions.count));
    SP_TRY(sp_vector_resize(&self->stacks, profile->stacks.count));
    SP_TRY(sp_vector_resize(&self->regions, profile->regions.count));
    return profile->for_each_sample(profile, SP_ORDER_STORED, keep_cost, self);
}

/* Whether the marked function may have been running already when the counting was resumed. */
static bool may_precede_resume(const struct event_costs *self)
{
    if (!sp_profile_has_paused_counts(self->profile))
        return false;
    bool is_seen = false;
    SP_FOR_EACH (cost, &self->costs) {
        if (self->functions.items[sp_profile_root_function(self->profile, cost->stack_id)])
            return true;
        is_seen |= self->stacks.items[cost->stack_id];
    }
    return !is_seen;
}

static void mark_function(struct event_costs *self, const struct sp_filter_words *name)
{
    const struct sp_profile *profile = self->profile;
    for (size_t id = 1; id < profile->functions.count; id++) {
        const struct sp_profile_function *function = &profile->functions.items[id];
        self->functions.items[id] = sp_filter_words_match(name, function->name) ||
                                    sp_filter_words_match(name, function->signature);
    }
    for (uint32_t id = 1; id < profile->stacks.count; id++) {
        bool holds_it = false;
        for (uint32_t depth = 0; !holds_it && depth < profile->stacks.items[id].depth; depth++)
            holds_it = self->functions.items[sp_profile_frame_at(profile, id, depth)->function_id];
        self->stacks.items[id] = holds_it;
    }
    self->may_precede_resume = may_precede_resume(self);
}

static void mark_region(struct event_costs *self, const struct sp_filter_words *name)
{
    const struct sp_profile *profile = self->profile;
    self->has_region = false;
    self->region_doubt = NULL;
    /* A region gets its id as it begins, so its parent is marked before it. */
    for (size_t id = 1; id < profile->regions.count; id++) {
        const struct sp_profile_region *region = &profile->regions.items[id];
        self->regions.items[id] = self->regions.items[region->parent_id] ||
                                  sp_filter_words_match(name, region->name) ||
                                  sp_filter_words_match(name, region->path);
        if (!self->regions.items[id] || !region->selected)
            continue;
        self->has_region = true;
        if (!self->region_doubt && region->run_id == profile->run->id)
            self->region_doubt = sp_doubt_of_region(profile, region);
    }
}

static void mark_part(struct event_costs *self, const struct sp_budget_limit *limit)
{
    if (self->marked_part == limit->object)
        return;
    self->marked_part = limit->object;
    const char *word = limit->name;
    const struct sp_filter_words name = {.words = {.items = &word, .count = 1}};
    if (limit->part == SP_BUDGET_FUNCTION)
        mark_function(self, &name);
    else if (limit->part == SP_BUDGET_REGION)
        mark_region(self, &name);
}

static enum membership membership_of(const struct event_costs *self,
                                     const struct sp_budget_limit *limit,
                                     const struct sample_cost *cost)
{
    if (limit->part == SP_BUDGET_TOTAL)
        return INSIDE;
    if (limit->part == SP_BUDGET_REGION) {
        if (self->regions.items[cost->region_id])
            return INSIDE;
        return cost->is_unsampled ? POSSIBLY_INSIDE : OUTSIDE;
    }
    if (self->stacks.items[cost->stack_id])
        return INSIDE;
    if (cost->is_unsampled || cost->lacks_callers || self->may_precede_resume)
        return POSSIBLY_INSIDE;
    return OUTSIDE;
}

/* At one instant frees come first, as for --heap-view peak. */
static int compare_live_changes(const void *first, const void *second)
{
    const struct live_change *a = first, *b = second;
    if (a->time_ns != b->time_ns)
        return SP_COMPARE(a->time_ns, b->time_ns);
    return SP_COMPARE(a->bytes, b->bytes);
}

static struct sp_error *order_changes(struct event_costs *self)
{
    if (self->changes.count)
        return NULL;
    SP_FOR_EACH (block, &self->costs) {
        if (block->released_ns <= block->time_ns)
            continue;
        const struct live_change made = {block->time_ns, block->weight, block};
        const struct live_change released = {block->released_ns, -block->weight, block};
        SP_TRY(sp_vector_push(&self->changes, made));
        SP_TRY(sp_vector_push(&self->changes, released));
    }
    sp_vector_sort(&self->changes, compare_live_changes);
    return NULL;
}

/* When the blocks that are at least `least` in the part first held the most. */
static int64_t find_peak_ns(const struct event_costs *self, const struct sp_budget_limit *limit,
                            enum membership least)
{
    int64_t live = 0, most = 0, peak_ns = INT64_MIN;
    SP_FOR_EACH (change, &self->changes) {
        if (membership_of(self, limit, change->block) < least)
            continue;
        live += change->bytes;
        if (live > most) {
            most = live;
            peak_ns = change->time_ns;
        }
    }
    return peak_ns;
}

/* Also leaves each function's own share in `self->shares`. */
static int64_t add_up(struct event_costs *self, const struct sp_budget_limit *limit,
                      enum membership least)
{
    bool is_peak = limit->sum == SP_BUDGET_PEAK;
    int64_t peak_ns = is_peak ? find_peak_ns(self, limit, least) : 0;
    SP_FOR_EACH (share, &self->shares)
        *share = 0;
    int64_t sum = 0;
    SP_FOR_EACH (cost, &self->costs) {
        if (membership_of(self, limit, cost) < least)
            continue;
        if (is_peak && (peak_ns < cost->time_ns || peak_ns >= cost->released_ns))
            continue;
        int64_t amount = limit->sum == SP_BUDGET_ALLOCATIONS ? 1 : cost->weight;
        sum += amount;
        self->shares.items[sp_profile_frame_at(self->shown, cost->stack_id, 0)->function_id] +=
            amount;
    }
    return sum;
}

static struct sp_error *take_contributors(struct event_costs *self, struct sp_budget_limit *limit,
                                          struct sp_arena *texts)
{
    int64_t *shares = self->shares.items;
    for (size_t rank = 0; rank < SP_BUDGET_CONTRIBUTORS; rank++) {
        size_t largest = 0;
        for (size_t id = 1; id < self->shares.count; id++)
            if (shares[id] > shares[largest])
                largest = id;
        if (!shares[largest])
            break;
        const char *name = sp_arena_string(texts, self->shown->functions.items[largest].name);
        SP_TRY_ALLOC(name);
        limit->contributors[rank] = (struct sp_budget_contributor){name, shares[largest]};
        shares[largest] = 0;
    }
    return NULL;
}

/* Only the binaries in this event's stacks: others may be of another run, or sampled by chance. */
static struct sp_error *list_defined_functions(struct event_costs *self)
{
    if (self->code)
        return NULL;
    const struct sp_profile *profile = self->profile;
    SP_TRY(sp_recorded_code_create(self->database, profile, self->search, &self->code));
    SP_AUTO_VECTOR SP_VECTOR(bool) is_listed = {0};
    SP_TRY(sp_vector_resize(&is_listed, profile->modules.count));
    SP_FOR_EACH (cost, &self->costs) {
        for (uint32_t depth = 0; depth < profile->stacks.items[cost->stack_id].depth; depth++) {
            const struct sp_profile_frame *frame =
                sp_profile_frame_at(profile, cost->stack_id, depth);
            if (!frame->has_address || !frame->module_id || is_listed.items[frame->module_id])
                continue;
            is_listed.items[frame->module_id] = true;
            const struct sp_module_code *code;
            SP_TRY(sp_recorded_code_of(self->code, frame->module_id, &code));
            SP_TRY(sp_defined_functions_add(&self->defined, code));
        }
    }
    return NULL;
}

/* A renamed part costs nothing, and would pass for ever. */
static struct sp_error *doubt_part(struct event_costs *self, struct sp_budget_limit *limit)
{
    if (limit->part == SP_BUDGET_REGION && !self->has_region)
        limit->doubt = "the run has no such region; is it renamed, or was --regions left out?";
    if (limit->part != SP_BUDGET_FUNCTION)
        return NULL;
    SP_FOR_EACH (cost, &self->costs)
        if (self->stacks.items[cost->stack_id])
            return NULL;
    SP_TRY(list_defined_functions(self));
    const char *word = limit->name;
    const struct sp_filter_words name = {.words = {.items = &word, .count = 1}};
    return sp_doubt_absent_function(&self->defined, &name, &limit->doubt);
}

static struct sp_error *measure_limit(struct event_costs *self, struct sp_budget_limit *limit,
                                      struct sp_arena *texts)
{
    mark_part(self, limit);
    if (limit->sum == SP_BUDGET_PEAK)
        SP_TRY(order_changes(self));
    limit->possible = add_up(self, limit, POSSIBLY_INSIDE);
    limit->measured = add_up(self, limit, INSIDE);
    SP_TRY(take_contributors(self, limit, texts));

    SP_AUTO_BUFFER struct sp_buffer reason = {0};
    sp_budget_doubt_capture(self->profile, limit, &reason);
    if (!reason.size && limit->part == SP_BUDGET_REGION && self->region_doubt)
        sp_buffer_printf(&reason, "%s: %s", self->region_doubt->kind, self->region_doubt->advice);
    /* Spools of version 1.0 have no diagnostic that says so. */
    if (!reason.size && self->is_estimated)
        sp_buffer_text(&reason, "the allocations were only sampled; --heap=1 takes them all");
    SP_TRY(sp_buffer_check(&reason));
    if (reason.size)
        SP_TRY_ALLOC(limit->doubt = sp_arena_copy(texts, reason.data, reason.size));
    else
        SP_TRY(doubt_part(self, limit));
    return NULL;
}

static struct sp_error *measure_event(struct sp_budget *budget, const struct sp_database *database,
                                      const struct sp_module_search *search,
                                      const struct sp_filter *filter)
{
    __attribute__((cleanup(free_costs))) struct event_costs costs = {.database = database,
                                                                     .search = search};
    SP_AUTO(sp_error_destroy) struct sp_error *error = load_costs(&costs, filter);
    if (error && !sp_selection_matched_nothing(error))
        return SP_TAKE(error);
    SP_FOR_EACH (limit, &budget->limits) {
        if (strcmp(limit->event, filter->event) != 0)
            continue;
        if (error)
            SP_TRY_ALLOC(limit->doubt = sp_arena_string(&budget->texts, error->message));
        else
            SP_TRY(measure_limit(&costs, limit, &budget->texts));
    }
    return NULL;
}

struct sp_error *sp_budget_measure(struct sp_budget *budget, const struct sp_database *database,
                                   const struct sp_module_search *search,
                                   const struct sp_filter *filter)
{
    SP_AUTO_INTERNER struct sp_interner events = {0};
    SP_FOR_EACH (limit, &budget->limits) {
        size_t known = events.keys.count;
        uint32_t number;
        SP_TRY(sp_intern_string(&events, limit->event, &number));
        if (number < known)
            continue;
        struct sp_filter of_event = *filter;
        of_event.event = limit->event;
        SP_TRY(measure_event(budget, database, search, &of_event));
    }
    return NULL;
}
