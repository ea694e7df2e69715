#include "analyze/unwind/recovery.h"

#include "analyze/unwind/calls.h"
#include "analyze/unwind/far_walk.h"
#include "formats/base/map.h"

/* tests/bench/recovery_errors.py measures what these lead to. */
enum {
    /* With fewer whole stacks than this, a thread could seem to stand still by chance. */
    CONVINCING_ROOTS = 16,
    /* A frame that is seen this often, and always with one caller, is calm. */
    CALM_MOMENTS = 8,
    /* A frame whose caller changes more often than once in so many sightings is restless: it may
     * have had any caller between two. Neighbours lie further off than a far stack. */
    RESTLESS_FOR_FAR_STACKS = 8,
    RESTLESS_FOR_NEIGHBOURS = 20,
    FEWEST_NEIGHBOUR_MOMENTS = 3,
    LONGEST_NEIGHBOUR_GAP = 64, /* in samples */
    LONGEST_READ_DELAY = 256,   /* in samples */
    FEWEST_SOLE_CALLER_MOMENTS = 4,
    /* A function that has moved on at more than one read in so many is too quick for the reads. */
    QUICK_FUNCTION = 4,
    /* Late reads miss slow functions too, so they count only if there are too few prompt ones. */
    PROMPT_READ_NS = 150000,
    ENOUGH_PROMPT_READS = 16,
    /* What lies below a frame of this size outlasts the calls that are made after its return. */
    LARGE_FRAME = 4096,
    /* Past this many frames in one batch, its stacks are left as they are. */
    MOST_FRAMES = 1 << 22,
};

/* One sample's stack: the frames from its copy, and then those from its far stack. */
struct seen_stack {
    uint64_t thread;
    size_t sample;
    uint64_t time_ns, read_ns; /* the second is 0 without a far stack */
    uint32_t first_frame, copied_depth, depth;
    bool is_cut;       /* the copy ran out */
    bool has_moved_on; /* from the copy's last frame, before the read */
    bool is_read_promptly;
    bool has_root; /* its last frame is outermost */
};

/* That a stack holds a frame and its caller, which is the next in `sites` and `stack_pointers`. */
struct sighting {
    uint32_t history;        /* the frame's */
    uint32_t previous, next; /* its other sightings in the order of the samples, or 0 */
    uint32_t stack;
};

/* Of one frame of one thread. */
struct frame_history {
    uint32_t place;
    uint32_t first, last;
    uint32_t reached; /* the last sighting before the stack that is being recovered, or 0 */
    uint32_t moments, changes;
};

struct read_counts {
    uint32_t all, missed;
};

/* A function at one stack pointer, whichever of its sites it is at. */
struct frame_place {
    uint32_t first, last;                   /* of its sightings, which lead to its callers */
    uint32_t moments, longest_gap;          /* the second in samples */
    struct read_counts reads, prompt_reads; /* of the samples whose copies end in it */
    bool has_other_callers;
};

struct sp_recovery {
    SP_VECTOR(struct seen_stack) stacks;
    /* These three are by frame. Frame 0 is none. */
    SP_VECTOR(uint32_t) sites;
    SP_VECTOR(uint64_t) stack_pointers;
    SP_VECTOR(struct sighting) sightings;
    bool has_cut_stack;

    /* Of the thread that is being solved. History 0 and place 0 are none. */
    struct sp_map history_by_frame, place_by_function;
    SP_VECTOR(struct frame_place) places;
    SP_VECTOR(struct frame_history) histories;

    struct sp_calls calls;
    struct sp_far_memory memory;
    struct sp_walk far_walk;
};

/* The stacks of one thread, in order. */
struct thread_stacks {
    struct sp_recovery *recovery;
    uint32_t first, end;
    /* Those that reach the root. */
    uint32_t rooted_moments, first_rooted, last_rooted;
    uint32_t common_depth; /* they all share so many outer frames */
};

struct sp_error *sp_recovery_create(struct sp_site_table *sites, struct sp_recovery **recovery)
{
    SP_TRY_ALLOC(*recovery = calloc(1, sizeof **recovery));
    (*recovery)->calls.table = sites;
    return NULL;
}

void sp_recovery_destroy(struct sp_recovery *recovery)
{
    if (!recovery)
        return;
    sp_vector_free(&recovery->stacks);
    sp_vector_free(&recovery->sites);
    sp_vector_free(&recovery->stack_pointers);
    sp_vector_free(&recovery->sightings);
    sp_map_free(&recovery->history_by_frame);
    sp_vector_free(&recovery->histories);
    sp_map_free(&recovery->place_by_function);
    sp_vector_free(&recovery->places);
    sp_calls_free(&recovery->calls);
    sp_vector_free(&recovery->memory.zeros);
    free(recovery);
}

/* Collecting. */

static struct sp_error *keep_frames(struct sp_recovery *recovery, const struct sp_walk *walk)
{
    size_t first = SP_MAX(recovery->sites.count, 1);
    SP_TRY(sp_vector_reserve(&recovery->sites, walk->depth + 1));
    SP_TRY(sp_vector_reserve(&recovery->stack_pointers, walk->depth + 1));
    memcpy(&recovery->sites.items[first], walk->sites, walk->depth * sizeof *walk->sites);
    memcpy(&recovery->stack_pointers.items[first], walk->stack_pointers,
           walk->depth * sizeof *walk->stack_pointers);
    recovery->sites.count = first + walk->depth;
    recovery->stack_pointers.count = first + walk->depth;
    return NULL;
}

struct sp_error *sp_recovery_add(struct sp_recovery *recovery, const struct sp_address_space *space,
                                 uint32_t tid, const struct sp_sample_record *record,
                                 const struct sp_walk *walk, size_t sample)
{
    if (!walk->depth || recovery->sites.count > MOST_FRAMES)
        return NULL;
    struct seen_stack stack = {.thread = (uint64_t)space->process->process_id << 32 | tid,
                               .sample = sample,
                               .time_ns = space->time_ns,
                               .copied_depth = (uint32_t)walk->depth,
                               .is_cut = walk->ending == SP_END_STACK_SIZE ||
                                         walk->ending == SP_END_UNTOUCHED_PAGE};
    if (stack.is_cut) {
        SP_TRY(sp_walk_far(space, record, walk, &recovery->memory, &recovery->far_walk,
                           &stack.has_moved_on));
        stack.is_read_promptly = record->far_stack.delay_ns <= PROMPT_READ_NS;
        recovery->has_cut_stack = true;
        if (recovery->far_walk.depth) {
            walk = &recovery->far_walk;
            stack.read_ns = space->time_ns + record->far_stack.delay_ns;
        }
    }
    SP_TRY(keep_frames(recovery, walk));
    stack.depth = (uint32_t)walk->depth;
    stack.first_frame = (uint32_t)(recovery->sites.count - walk->depth);
    stack.has_root = walk->ending == SP_END_COMPLETE;
    return sp_vector_push(&recovery->stacks, stack);
}

/* The evidence. */

static bool is_same_frame(const struct sp_recovery *recovery, uint32_t a, uint32_t b)
{
    return recovery->sites.items[a] == recovery->sites.items[b] &&
           recovery->stack_pointers.items[a] == recovery->stack_pointers.items[b];
}

/* A caller that the kernel's chain gave has no stack pointer. */
static bool has_same_caller(const struct sp_recovery *recovery, uint32_t a, uint32_t b)
{
    uint64_t sp = recovery->stack_pointers.items[a + 1];
    uint64_t other_sp = recovery->stack_pointers.items[b + 1];
    return recovery->sites.items[a + 1] == recovery->sites.items[b + 1] &&
           (sp == other_sp || !sp || !other_sp);
}

static uint64_t key_of(uint64_t code, uint64_t stack_pointer)
{
    return stack_pointer + code * UINT64_C(0x9e3779b97f4a7c15);
}

static uint64_t key_of_frame(const struct sp_recovery *recovery, uint32_t frame)
{
    return key_of(recovery->sites.items[frame], recovery->stack_pointers.items[frame]);
}

static uint32_t last_copied(const struct seen_stack *stack)
{
    return stack->first_frame + stack->copied_depth - 1;
}

static const struct seen_stack *stack_of(const struct sp_recovery *recovery, uint32_t frame)
{
    return &recovery->stacks.items[recovery->sightings.items[frame].stack];
}

/* When the frame's caller was seen. */
static uint64_t moment_of(const struct sp_recovery *recovery, uint32_t frame)
{
    const struct seen_stack *stack = stack_of(recovery, frame);
    return frame < last_copied(stack) ? stack->time_ns : stack->read_ns;
}

static struct sp_error *find_place(struct sp_recovery *recovery, uint32_t frame, uint32_t *number)
{
    uint64_t function;
    SP_TRY(sp_function_of_site(&recovery->calls, recovery->sites.items[frame], &function));
    struct sp_map_entry *entry = sp_map_insert(
        &recovery->place_by_function, key_of(function, recovery->stack_pointers.items[frame]));
    SP_TRY_ALLOC(entry);
    if (!entry->value) {
        entry->value = recovery->places.count;
        SP_TRY(sp_vector_push(&recovery->places, (struct frame_place){0}));
    }
    *number = (uint32_t)entry->value;
    return NULL;
}

static struct sp_error *find_history(struct sp_recovery *recovery, uint32_t frame, uint32_t *number)
{
    struct sp_map_entry *entry =
        sp_map_insert(&recovery->history_by_frame, key_of_frame(recovery, frame));
    SP_TRY_ALLOC(entry);
    if (!entry->value) {
        struct frame_history history = {.first = frame};
        SP_TRY(find_place(recovery, frame, &history.place));
        entry->value = recovery->histories.count;
        SP_TRY(sp_vector_push(&recovery->histories, history));
    }
    *number = (uint32_t)entry->value;
    return NULL;
}

static void add_to_place(struct sp_recovery *recovery, uint32_t number, uint32_t frame)
{
    struct frame_place *place = &recovery->places.items[number];
    if (place->last && !has_same_caller(recovery, place->last, frame))
        place->has_other_callers = true;
    if (!recovery->stack_pointers.items[frame + 1])
        return;
    const struct sighting *sightings = recovery->sightings.items;
    if (place->first)
        place->longest_gap =
            SP_MAX(place->longest_gap, sightings[frame].stack - sightings[place->last].stack);
    else
        place->first = frame;
    if (!place->last || moment_of(recovery, place->last) != moment_of(recovery, frame))
        place->moments++;
    place->last = frame;
}

static void add_to_history(struct sp_recovery *recovery, uint32_t number, uint32_t frame)
{
    struct frame_history *history = &recovery->histories.items[number];
    uint32_t previous = history->last;
    recovery->sightings.items[frame].history = number;
    recovery->sightings.items[frame].previous = previous;
    add_to_place(recovery, history->place, frame);
    history->last = frame;
    if (!previous || moment_of(recovery, previous) != moment_of(recovery, frame))
        history->moments++;
    if (!previous)
        return;
    recovery->sightings.items[previous].next = frame;
    if (!has_same_caller(recovery, previous, frame))
        history->changes++;
}

static struct sp_error *judge_call(struct sp_recovery *recovery, uint32_t frame,
                                   enum sp_call_verdict *verdict)
{
    const uint32_t *sites = &recovery->sites.items[frame];
    return sp_judge_call(&recovery->calls, sites[1], sites[0], verdict);
}

/* Whether the frame had returned when its far stack was read, and its return address had made way
 * for that of another call. */
static struct sp_error *was_overwritten(struct sp_recovery *recovery, uint32_t frame,
                                        bool *overwritten)
{
    const uint64_t *stack_pointers = &recovery->stack_pointers.items[frame];
    bool is_large = stack_pointers[1] - stack_pointers[0] >= LARGE_FRAME;
    enum sp_call_verdict verdict;
    SP_TRY(judge_call(recovery, frame, &verdict));
    *overwritten =
        verdict == SP_CALL_LEADS_ELSEWHERE || (verdict == SP_CALL_LEAVES_MODULE && is_large);
    return NULL;
}

/* The read says nothing of the frame's site. But if it found a call of the frame's function there,
 * that is one of the function's callers. */
static struct sp_error *add_missed_sighting(struct sp_recovery *recovery, uint32_t frame)
{
    enum sp_call_verdict verdict;
    uint32_t place;
    SP_TRY(judge_call(recovery, frame, &verdict));
    if (verdict != SP_CALL_LEADS_HERE)
        return NULL;
    SP_TRY(find_place(recovery, frame, &place));
    add_to_place(recovery, place, frame);
    return NULL;
}

/* Most frames and their callers are the same as their twins, which saves every search. */
static struct sp_error *add_sighting(struct sp_recovery *recovery, uint32_t index, uint32_t frame,
                                     uint32_t twin)
{
    const struct seen_stack *stack = &recovery->stacks.items[index];
    recovery->sightings.items[frame].stack = index;
    if (stack->has_moved_on && frame == last_copied(stack))
        return add_missed_sighting(recovery, frame);
    uint32_t history = recovery->sightings.items[twin].history;
    if (!history || !is_same_frame(recovery, frame, twin) ||
        !has_same_caller(recovery, frame, twin)) {
        bool overwritten = false;
        if (frame >= last_copied(stack))
            SP_TRY(was_overwritten(recovery, frame, &overwritten));
        if (overwritten)
            return NULL;
        SP_TRY(find_history(recovery, frame, &history));
    }
    add_to_history(recovery, history, frame);
    return NULL;
}

static struct sp_error *count_read(struct sp_recovery *recovery, const struct seen_stack *stack)
{
    uint32_t number;
    SP_TRY(find_place(recovery, last_copied(stack), &number));
    struct frame_place *place = &recovery->places.items[number];
    uint32_t missed = stack->has_moved_on ? 1 : 0;
    place->reads.all++;
    place->reads.missed += missed;
    if (stack->is_read_promptly) {
        place->prompt_reads.all++;
        place->prompt_reads.missed += missed;
    }
    return NULL;
}

static uint32_t end_of(const struct seen_stack *stack)
{
    return stack->first_frame + stack->depth;
}

static void compare_roots(struct thread_stacks *thread, uint32_t index)
{
    const struct sp_recovery *recovery = thread->recovery;
    const struct seen_stack *stack = &recovery->stacks.items[index];
    if (!thread->rooted_moments) {
        thread->first_rooted = index;
        thread->last_rooted = index;
        thread->common_depth = stack->depth;
    }
    const struct seen_stack *last = &recovery->stacks.items[thread->last_rooted];
    uint32_t common = 0, most = SP_MIN(thread->common_depth, stack->depth);
    while (common < most &&
           is_same_frame(recovery, end_of(last) - 1 - common, end_of(stack) - 1 - common))
        common++;
    if (last == stack || !stack->read_ns || stack->read_ns != last->read_ns)
        thread->rooted_moments++;
    thread->common_depth = common;
    thread->last_rooted = index;
}

/* The frame that lies as far from the root in the thread's stack before, or 0. */
static uint32_t twin_of(const struct thread_stacks *thread, uint32_t index, uint32_t frame)
{
    if (index == thread->first)
        return 0;
    const struct seen_stack *stack = &thread->recovery->stacks.items[index], *before = stack - 1;
    uint32_t distance = end_of(stack) - frame;
    return distance <= before->depth ? end_of(before) - distance : 0;
}

/* Nothing is ever asked about a frame further down the stack than this. */
static uint64_t lowest_in_doubt(const struct thread_stacks *thread)
{
    const struct sp_recovery *recovery = thread->recovery;
    uint64_t lowest = UINT64_MAX;
    for (uint32_t index = thread->first; index < thread->end; index++) {
        const struct seen_stack *stack = &recovery->stacks.items[index];
        if (!stack->is_cut)
            continue;
        for (uint32_t frame = last_copied(stack); frame < end_of(stack); frame++) {
            if (recovery->stack_pointers.items[frame])
                lowest = SP_MIN(lowest, recovery->stack_pointers.items[frame]);
        }
    }
    return lowest;
}

static struct sp_error *gather_evidence(struct thread_stacks *thread)
{
    struct sp_recovery *recovery = thread->recovery;
    sp_map_free(&recovery->history_by_frame);
    sp_map_free(&recovery->place_by_function);
    SP_TRY(sp_vector_resize(&recovery->histories, 1));
    SP_TRY(sp_vector_resize(&recovery->places, 1));
    uint64_t lowest = lowest_in_doubt(thread);
    for (uint32_t index = thread->first; index < thread->end; index++) {
        const struct seen_stack *stack = &recovery->stacks.items[index];
        for (uint32_t frame = stack->first_frame; frame + 1 < end_of(stack); frame++) {
            if (recovery->stack_pointers.items[frame] >= lowest)
                SP_TRY(add_sighting(recovery, index, frame, twin_of(thread, index, frame)));
        }
        if (stack->read_ns || stack->has_moved_on)
            SP_TRY(count_read(recovery, stack));
        if (stack->has_root)
            compare_roots(thread, index);
    }
    return NULL;
}

/* Judging. */

/* From this sighting back, the first one that was made before the stack's sample; 0 if there is
 * none nearby. A far stack may have been read long after its own sample. */
static uint32_t sighting_before(const struct sp_recovery *recovery, uint32_t frame, uint32_t index)
{
    const struct sighting *sightings = recovery->sightings.items;
    for (; frame && index - sightings[frame].stack <= LONGEST_NEIGHBOUR_GAP;
         frame = sightings[frame].previous) {
        if (moment_of(recovery, frame) <= recovery->stacks.items[index].time_ns)
            return frame;
    }
    return 0;
}

static bool was_sampled_before_read(const struct thread_stacks *thread, uint32_t index,
                                    uint64_t read_ns)
{
    return index < thread->end && thread->recovery->stacks.items[index].time_ns < read_ns;
}

/* Whether each sample between this frame's and the read of its far stack holds it too. */
static bool lived_until_read(const struct thread_stacks *thread, uint32_t frame)
{
    const struct sighting *sightings = thread->recovery->sightings.items;
    uint64_t read_ns = stack_of(thread->recovery, frame)->read_ns;
    uint32_t first = sightings[frame].stack + 1;
    for (uint32_t index = first; was_sampled_before_read(thread, index, read_ns); index++) {
        frame = sightings[frame].next;
        if (!frame || sightings[frame].stack != index || index - first > LONGEST_READ_DELAY)
            return false;
    }
    return true;
}

/* A read takes time, and may have seen the frame's site under one caller and then the next. */
static bool outruns_reads(const struct sp_recovery *recovery, const struct frame_history *history)
{
    const struct frame_place *place = &recovery->places.items[history->place];
    struct read_counts reads =
        place->prompt_reads.all >= ENOUGH_PROMPT_READS ? place->prompt_reads : place->reads;
    return place->has_other_callers && reads.missed * QUICK_FUNCTION > reads.all;
}

/* Whether the caller that the far stack gives for this frame was its caller at the sample too. */
static bool far_caller_stood_still(const struct thread_stacks *thread, uint32_t frame)
{
    const struct sp_recovery *recovery = thread->recovery;
    const struct sighting *sighting = &recovery->sightings.items[frame];
    if (!sighting->history)
        return false;
    const struct frame_history *history = &recovery->histories.items[sighting->history];
    const struct seen_stack *stack = stack_of(recovery, frame);
    if (outruns_reads(recovery, history))
        return false;
    uint32_t index = sighting->stack;
    uint32_t before = sighting_before(recovery, sighting->previous, index);
    bool is_late = was_sampled_before_read(thread, index + 1, stack->read_ns);
    if (!history->changes && history->moments >= CALM_MOMENTS)
        return !is_late || before || lived_until_read(thread, frame);

    /* A far stack that leads to no root may have been overwritten on the way. */
    if (!stack->has_root || thread->rooted_moments < CONVINCING_ROOTS)
        return false;
    if (is_late)
        return !history->changes && lived_until_read(thread, frame);
    if (history->changes > 1 && history->changes * RESTLESS_FOR_FAR_STACKS > history->moments)
        return false;
    /* If it had another caller before, the change may have come just after the sample. */
    return !before || has_same_caller(recovery, before, frame);
}

/* The frame's caller in the stacks before and after, if they agree; else 0. */
static uint32_t caller_among_neighbours(const struct thread_stacks *thread, uint32_t index,
                                        uint32_t frame)
{
    struct sp_recovery *recovery = thread->recovery;
    const struct sp_map_entry *entry =
        sp_map_find(&recovery->history_by_frame, key_of_frame(recovery, frame));
    if (!entry)
        return 0;
    struct frame_history *history = &recovery->histories.items[entry->value];
    bool is_restless = history->changes * RESTLESS_FOR_NEIGHBOURS > history->moments;
    if (history->moments < FEWEST_NEIGHBOUR_MOMENTS || is_restless ||
        outruns_reads(recovery, history))
        return 0;
    const struct sighting *sightings = recovery->sightings.items;
    uint32_t after = history->reached ? sightings[history->reached].next : history->first;
    while (after && sightings[after].stack < index) {
        history->reached = after;
        after = sightings[after].next;
    }
    uint32_t before = sighting_before(recovery, history->reached, index);
    if (!before || !after || !has_same_caller(recovery, before, after))
        return 0;
    uint32_t gap = sightings[after].stack - sightings[before].stack;
    /* Far stacks that were read late span more time than their number shows. */
    if (gap > LONGEST_NEIGHBOUR_GAP || (history->changes && stack_of(recovery, after)->read_ns))
        return 0;
    return before + 1;
}

/* The one caller that the frame's function is ever seen to have at this place; else 0. */
static struct sp_error *find_sole_caller(const struct thread_stacks *thread, uint32_t index,
                                         uint32_t frame, uint32_t *caller)
{
    struct sp_recovery *recovery = thread->recovery;
    uint32_t number;
    SP_TRY(find_place(recovery, frame, &number));
    const struct frame_place *place = &recovery->places.items[number];
    *caller = 0;
    if (place->has_other_callers || place->moments < FEWEST_SOLE_CALLER_MOMENTS)
        return NULL;
    /* Far stacks would show any other caller. Copies show only those under which the stack is
     * shallow, so they must lie close on both sides. */
    const struct sighting *sightings = recovery->sightings.items;
    bool is_read = place->reads.all || stack_of(recovery, place->first)->read_ns;
    bool is_surrounded =
        sightings[place->first].stack <= index && sightings[place->last].stack >= index;
    if (is_read ? is_surrounded || place->moments >= CALM_MOMENTS
                : is_surrounded && place->longest_gap <= LONGEST_NEIGHBOUR_GAP)
        *caller = place->last + 1;
    return NULL;
}

/* The outer frames that all the thread's whole stacks share, if some came before and after. */
static struct sp_error *add_root(const struct thread_stacks *thread, uint32_t index,
                                 uint32_t last_known, struct sp_recovered_stacks *recovered)
{
    const struct sp_recovery *recovery = thread->recovery;
    if (thread->rooted_moments < CONVINCING_ROOTS || index < thread->first_rooted ||
        index > thread->last_rooted)
        return NULL;
    uint64_t sp = recovery->stack_pointers.items[last_known];
    uint32_t end = end_of(&recovery->stacks.items[thread->first_rooted]);
    uint32_t frame = end - thread->common_depth;
    if (frame == end || !sp || recovery->stack_pointers.items[frame] <= sp ||
        recovery->stack_pointers.items[end - 1] - sp > SP_MAX_FAR_STACK_REACH)
        return NULL;
    SP_TRY(sp_vector_push(&recovered->sites, SP_MISSING_FRAMES));
    for (; frame < end; frame++)
        SP_TRY(sp_vector_push(&recovered->sites, recovery->sites.items[frame]));
    return NULL;
}

static struct sp_error *recover(const struct thread_stacks *thread, uint32_t index,
                                struct sp_recovered_stacks *recovered)
{
    struct sp_recovery *recovery = thread->recovery;
    const struct seen_stack *stack = &recovery->stacks.items[index], *source = stack;
    struct sp_recovered result = {.sample = stack->sample, .first_site = recovered->sites.count};
    uint32_t frame = last_copied(stack);
    bool trusts_far_stack = true;
    for (size_t depth = stack->copied_depth; depth < SP_MAX_DEPTH && !result.is_whole; depth++) {
        uint32_t caller = frame + 1;
        if (trusts_far_stack)
            trusts_far_stack = far_caller_stood_still(thread, frame);
        if (!trusts_far_stack) {
            caller = caller_among_neighbours(thread, index, frame);
            if (!caller)
                SP_TRY(find_sole_caller(thread, index, frame, &caller));
            if (!caller)
                break;
            source = stack_of(recovery, caller - 1);
        }
        frame = caller;
        SP_TRY(sp_vector_push(&recovered->sites, recovery->sites.items[frame]));
        result.is_whole = source->has_root && frame + 1 == end_of(source);
    }
    if (!result.is_whole)
        SP_TRY(add_root(thread, index, frame, recovered));
    result.site_count = recovered->sites.count - result.first_site;
    if (!result.site_count)
        return NULL;
    return sp_vector_push(&recovered->stacks, result);
}

static struct sp_error *solve_thread(struct thread_stacks *thread,
                                     struct sp_recovered_stacks *recovered)
{
    const struct seen_stack *stacks = thread->recovery->stacks.items;
    bool has_evidence = false;
    for (uint32_t index = thread->first; index < thread->end; index++) {
        if (!stacks[index].is_cut)
            continue;
        if (!has_evidence)
            SP_TRY(gather_evidence(thread));
        has_evidence = true;
        SP_TRY(recover(thread, index, recovered));
    }
    return NULL;
}

static int compare_stacks(const void *first, const void *second)
{
    const struct seen_stack *a = first, *b = second;
    if (a->thread != b->thread)
        return SP_COMPARE(a->thread, b->thread);
    return SP_COMPARE(a->sample, b->sample);
}

static int compare_recovered(const void *first, const void *second)
{
    const struct sp_recovered *a = first, *b = second;
    return SP_COMPARE(a->sample, b->sample);
}

static struct sp_error *solve(struct sp_recovery *recovery, struct sp_recovered_stacks *recovered)
{
    SP_TRY(sp_vector_resize(&recovery->sightings, recovery->sites.count));
    sp_vector_sort(&recovery->stacks, compare_stacks);
    const struct seen_stack *stacks = recovery->stacks.items;
    for (uint32_t first = 0, end = 0; first < recovery->stacks.count; first = end) {
        while (end < recovery->stacks.count && stacks[end].thread == stacks[first].thread)
            end++;
        struct thread_stacks thread = {.recovery = recovery, .first = first, .end = end};
        SP_TRY(solve_thread(&thread, recovered));
    }
    sp_vector_sort(&recovered->stacks, compare_recovered);
    return NULL;
}

struct sp_error *sp_recovery_solve(struct sp_recovery *recovery,
                                   struct sp_recovered_stacks *recovered)
{
    struct sp_error *error = recovery->has_cut_stack ? solve(recovery, recovered) : NULL;
    recovery->stacks.count = 0;
    recovery->sites.count = 0;
    recovery->stack_pointers.count = 0;
    recovery->sightings.count = 0;
    recovery->has_cut_stack = false;
    return error;
}
