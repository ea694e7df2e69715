#include "analyze/goroutine/callers.h"

#include "analyze/goroutine/code.h"
#include "analyze/goroutine/evidence.h"

enum {
    /* A search for the function in which a frame's possible callers meet gives up past these. */
    MOST_CANDIDATES = 128,
    MOST_SKIPPED_FRAMES = 256,
    /* With so many sightings of its own, a path to C needs none of its function's others. */
    ENOUGH_PATH_MOMENTS = 10,
};

/* What depends on the version of Go, as the reads show it. */
struct go_runtime {
    uint32_t call_of_c;    /* the site that calls runtime.asmcgocall; 0 until it is seen */
    uint64_t cgocall;      /* that site's function */
    uint32_t switch_depth; /* from that call's return address down to the stack pointer */
    uint32_t root_depth;   /* of a goroutine's first return address; 0 until it is seen */
};

/* A return address, with what the code says of it. */
struct caller_frame {
    uint32_t site, depth;
    struct sp_go_site code;
};

struct sp_go_callers {
    struct sp_go_code code;
    struct sp_go_evidence evidence;
    SP_VECTOR(struct go_runtime) runtimes; /* by binary */
    SP_VECTOR(struct caller_frame) frames; /* a sighting's, root first; or candidates */
};

struct sp_error *sp_go_callers_create(struct sp_site_table *sites, struct sp_go_callers **callers)
{
    SP_TRY_ALLOC(*callers = calloc(1, sizeof **callers));
    (*callers)->code.calls.table = sites;
    return NULL;
}

void sp_go_callers_destroy(struct sp_go_callers *callers)
{
    if (!callers)
        return;
    sp_go_code_free(&callers->code);
    sp_go_evidence_free(&callers->evidence);
    sp_vector_free(&callers->runtimes);
    sp_vector_free(&callers->frames);
    free(callers);
}

static const struct sp_site *site_of(const struct sp_go_callers *callers, uint32_t number)
{
    return sp_site_numbered(callers->code.calls.table, number);
}

static struct sp_error *runtime_of(struct sp_go_callers *callers, uint32_t site,
                                   struct go_runtime **runtime)
{
    uint32_t binary = site_of(callers, site)->binary->number;
    if (binary >= callers->runtimes.count)
        SP_TRY(sp_vector_resize(&callers->runtimes, binary + 1));
    *runtime = &callers->runtimes.items[binary];
    return NULL;
}

static struct sp_error *describe(struct sp_go_callers *callers, uint32_t site, uint32_t depth,
                                 struct caller_frame *frame)
{
    *frame = (struct caller_frame){.site = site, .depth = depth};
    return sp_go_describe(&callers->code, site, &frame->code);
}

/* Where the return address of the frame's own function lies; 0 if it has none that is known. */
static uint32_t caller_depth(const struct caller_frame *frame)
{
    uint32_t size = frame->code.frame_size;
    return size && size < frame->depth ? frame->depth - size : 0;
}

static const struct sp_go_stack_place *place_of(const struct sp_go_callers *callers,
                                                const struct caller_frame *frame)
{
    return sp_go_place_at(&callers->evidence, frame->code.function, caller_depth(frame));
}

/* A function may be called for C from one place, and for other work from another. So it has a
 * second number, which stands for all the functions from runtime.cgocall out to it. That path
 * starts at 0. */
static uint64_t extend_path(uint64_t path, uint64_t function)
{
    const uint64_t parts[] = {path, function};
    return sp_hash(parts, sizeof parts);
}

/* Gathering the evidence. */

static struct sp_error *add_sighting(struct sp_go_callers *callers,
                                     const struct go_runtime *runtime, struct sp_go_moment moment)
{
    const struct caller_frame *frames = callers->frames.items;
    uint64_t path = 0;
    for (size_t i = callers->frames.count - 1; i > 0; i--) {
        uint64_t function = frames[i].code.function;
        const struct sp_go_frame caller = {frames[i - 1].site, frames[i - 1].depth};
        SP_TRY(sp_go_evidence_add(&callers->evidence, function, caller, moment));
        if (!path && function != runtime->cgocall)
            continue;
        path = extend_path(path, function);
        SP_TRY(sp_go_evidence_add(&callers->evidence, path, caller, moment));
    }
    return NULL;
}

/* A goroutine that returns from C during a read may give frames of two moments. */
static bool fits_code(const struct sp_go_callers *callers)
{
    const struct caller_frame *frames = callers->frames.items;
    for (size_t i = 1; i < callers->frames.count; i++) {
        const struct caller_frame *caller = &frames[i - 1], *callee = &frames[i];
        if (caller_depth(callee) != caller->depth ||
            (caller->code.callee && caller->code.callee != callee->code.function))
            return false;
    }
    /* A callback's frames end where it has left C. */
    return frames[0].code.is_root ||
           site_of(callers, frames[0].site)->rule->kind == SP_RULE_SWITCHES_STACK;
}

static struct sp_error *add_read(struct sp_go_callers *callers, const struct sp_go_read *read,
                                 const struct sp_go_frame *listed)
{
    SP_TRY(sp_vector_resize(&callers->frames, read->frame_count));
    struct caller_frame *frames = callers->frames.items;
    for (size_t i = 0; i < read->frame_count; i++)
        SP_TRY(describe(callers, listed[i].site, listed[i].depth, &frames[i]));
    if (!fits_code(callers))
        return NULL;

    const struct caller_frame *innermost = &frames[read->frame_count - 1];
    struct go_runtime *runtime;
    SP_TRY(runtime_of(callers, innermost->site, &runtime));
    runtime->call_of_c = innermost->site;
    runtime->cgocall = innermost->code.function;
    runtime->switch_depth = read->depth - innermost->depth;
    if (frames[0].code.is_root)
        runtime->root_depth = frames[0].depth;
    return add_sighting(callers, runtime, read->moment);
}

struct sp_error *sp_go_callers_begin(struct sp_go_callers *callers, const struct sp_go_reads *reads)
{
    sp_go_evidence_begin(&callers->evidence);
    SP_FOR_EACH (read, &reads->reads)
        SP_TRY(add_read(callers, read, &reads->frames.items[read->first_frame]));
    return NULL;
}

static bool is_go(const struct sp_go_callers *callers, uint32_t site)
{
    return site && site < SP_SITE_WITHOUT_INLINED && site_of(callers, site)->is_go;
}

struct sp_error *sp_go_callers_add_stack(struct sp_go_callers *callers, struct sp_go_moment moment,
                                         const uint32_t *sites, size_t depth)
{
    if (!depth || !is_go(callers, sites[depth - 1]))
        return NULL;
    struct go_runtime *runtime;
    SP_TRY(runtime_of(callers, sites[depth - 1], &runtime));
    if (!runtime->root_depth)
        return NULL;
    struct caller_frame frame;
    callers->frames.count = 0;
    SP_TRY(describe(callers, sites[depth - 1], runtime->root_depth, &frame));
    SP_TRY(sp_vector_push(&callers->frames, frame));
    for (size_t i = depth - 1; i-- && is_go(callers, sites[i]);) {
        SP_TRY(describe(callers, sites[i], frame.depth, &frame));
        frame.depth += frame.code.frame_size;
        SP_TRY(sp_vector_push(&callers->frames, frame));
        if (!frame.code.frame_size || frame.depth > SP_MAX_STACK_BYTES)
            break;
    }
    return add_sighting(callers, runtime, moment);
}

/* Where the callers stay in doubt. */

static struct sp_error *add_candidates(struct sp_go_callers *callers,
                                       const struct sp_go_stack_place *place, uint32_t depth)
{
    SP_FOR_EACH (site, &place->callers) {
        struct caller_frame frame;
        SP_TRY(describe(callers, *site, depth, &frame));
        bool is_new = true;
        SP_FOR_EACH (other, &callers->frames)
            is_new &= other->site != frame.site || other->depth != frame.depth;
        if (is_new)
            SP_TRY(sp_vector_push(&callers->frames, frame));
    }
    return NULL;
}

static bool candidates_have_met(const struct sp_go_callers *callers)
{
    const struct caller_frame *first = callers->frames.items;
    SP_FOR_EACH (frame, &callers->frames) {
        if (frame->code.function != first->code.function || frame->depth != first->depth)
            return false;
    }
    return true;
}

static struct caller_frame take_deepest_candidate(struct sp_go_callers *callers)
{
    struct caller_frame *deepest = callers->frames.items;
    SP_FOR_EACH (frame, &callers->frames) {
        if (caller_depth(frame) > caller_depth(deepest))
            deepest = frame;
    }
    struct caller_frame taken = *deepest;
    *deepest = callers->frames.items[--callers->frames.count];
    return taken;
}

/* Follows all the callers of a place outwards, until they are calls in one function. Those become
 * the candidates. There are none if it gives up. */
static struct sp_error *find_meeting(struct sp_go_callers *callers,
                                     const struct sp_go_stack_place *place, uint32_t depth,
                                     bool *skips_frames)
{
    callers->frames.count = 0;
    for (unsigned skipped = 0; skipped < MOST_SKIPPED_FRAMES; skipped++) {
        if (!place || !sp_go_has_all_callers(place) || callers->frames.count > MOST_CANDIDATES)
            break;
        SP_TRY(add_candidates(callers, place, depth));
        *skips_frames = skipped;
        if (candidates_have_met(callers))
            return NULL;
        struct caller_frame deepest = take_deepest_candidate(callers);
        place = place_of(callers, &deepest);
        depth = caller_depth(&deepest);
    }
    callers->frames.count = 0;
    return NULL;
}

/* One frame to stand for the candidates, and what to add to its number. */
static struct sp_error *merge_candidates(struct sp_go_callers *callers, struct caller_frame *merged,
                                         uint32_t *doubt)
{
    *merged = callers->frames.items[0];
    *doubt = 0;
    if (callers->frames.count == 1)
        return NULL;
    uint64_t first_inlined, inlined;
    SP_TRY(sp_go_inlined_at(&callers->code, merged->site, &first_inlined));
    *doubt = SP_SITE_WITHOUT_LINE;
    SP_FOR_EACH (frame, &callers->frames) {
        SP_TRY(sp_go_inlined_at(&callers->code, frame->site, &inlined));
        if (inlined != first_inlined)
            *doubt |= SP_SITE_WITHOUT_INLINED;
        /* The same one in every batch gives fewer distinct stacks. */
        if (site_of(callers, frame->site)->address < site_of(callers, merged->site)->address)
            *merged = *frame;
    }
    return NULL;
}

/* Walking. */

struct go_walk {
    struct sp_go_callers *callers;
    const struct sp_cut_go_stack *stack;
    struct sp_recovered_stacks *recovered;
    struct caller_frame frame; /* the one that has been reached */
    uint64_t path;             /* up to its function. Past missing frames, no sighting has it. */
    bool has_ended, lacks_frames;
};

static struct sp_error *enter(struct go_walk *walk, uint32_t site, uint32_t depth)
{
    SP_TRY(describe(walk->callers, site, depth, &walk->frame));
    walk->path = extend_path(walk->path, walk->frame.code.function);
    return sp_vector_push(&walk->recovered->sites, site);
}

static const struct sp_go_stack_place *place_reached(const struct go_walk *walk, uint64_t function)
{
    return sp_go_place_at(&walk->callers->evidence, function, caller_depth(&walk->frame));
}

/* Whose sightings are to tell the next caller: the path's or the function's. */
static uint64_t choose_sightings(const struct go_walk *walk)
{
    const struct sp_go_stack_place *on_path = place_reached(walk, walk->path);
    return on_path && on_path->moments >= ENOUGH_PATH_MOMENTS ? walk->path
                                                              : walk->frame.code.function;
}

static uint32_t caller_at_sample(const struct go_walk *walk)
{
    uint64_t chosen = choose_sightings(walk);
    uint32_t caller = sp_go_caller_at(&walk->callers->evidence, chosen, caller_depth(&walk->frame),
                                      walk->stack->moment);
    if (!caller || chosen == walk->path || place_reached(walk, chosen)->callers.count == 1)
        return caller;
    /* The neighbours may have been at other work, beside which this path is too rare to be noticed.
     */
    const struct sp_go_stack_place *on_path = place_reached(walk, walk->path);
    return on_path && on_path->callers.count == 1 && on_path->callers.items[0] == caller ? caller
                                                                                         : 0;
}

/* Every call of C passes through runtime.cgocall, so the code must say which of its callers it is.
 */
static struct sp_error *step_from_cgocall(struct go_walk *walk)
{
    struct sp_go_code *code = &walk->callers->code;
    const struct sp_go_stack_place *place = place_of(walk->callers, &walk->frame);
    enum sp_call_verdict verdict;
    uint32_t caller = 0, count = 0;
    walk->has_ended = true;
    if (!place)
        return NULL;
    SP_FOR_EACH (site, &place->callers) {
        SP_TRY(sp_go_judge_c_call(code, *site, walk->stack->callee, &verdict));
        if (verdict == SP_CALL_LEADS_HERE) {
            caller = *site;
            count++;
        }
    }
    if (count != 1) {
        caller = caller_at_sample(walk);
        if (!caller)
            return NULL;
        SP_TRY(sp_go_judge_c_call(code, caller, walk->stack->callee, &verdict));
        if (verdict == SP_CALL_LEADS_ELSEWHERE || (count && verdict != SP_CALL_LEADS_HERE))
            return NULL;
    }
    walk->has_ended = false;
    return enter(walk, caller, caller_depth(&walk->frame));
}

static struct sp_error *step_to_meeting(struct go_walk *walk)
{
    struct sp_go_callers *callers = walk->callers;
    const struct sp_go_stack_place *place = place_reached(walk, choose_sightings(walk));
    bool skips_frames = false;
    walk->has_ended = true;
    SP_TRY(find_meeting(callers, place, caller_depth(&walk->frame), &skips_frames));
    if (!callers->frames.count)
        return NULL;
    uint32_t doubt;
    SP_TRY(merge_candidates(callers, &walk->frame, &doubt));
    if (skips_frames || doubt & SP_SITE_WITHOUT_INLINED) {
        walk->lacks_frames = true;
        SP_TRY(sp_vector_push(&walk->recovered->sites, SP_MISSING_FRAMES));
    }
    walk->path = extend_path(walk->path, walk->frame.code.function);
    walk->has_ended = false;
    return sp_vector_push(&walk->recovered->sites, walk->frame.site | doubt);
}

static struct sp_error *recover(struct sp_go_callers *callers, const struct sp_cut_go_stack *stack,
                                struct sp_recovered_stacks *recovered)
{
    struct go_runtime *runtime;
    SP_TRY(runtime_of(callers, stack->switcher, &runtime));
    if (!runtime->call_of_c || stack->depth <= runtime->switch_depth)
        return NULL;
    struct go_walk walk = {.callers = callers, .stack = stack, .recovered = recovered};
    struct sp_recovered result = {.sample = stack->sample, .first_site = recovered->sites.count};
    SP_TRY(enter(&walk, runtime->call_of_c, stack->depth - runtime->switch_depth));
    SP_TRY(step_from_cgocall(&walk));
    if (walk.has_ended) {
        /* The runtime also calls C without runtime.cgocall. */
        recovered->sites.count = result.first_site;
        return NULL;
    }
    while (!walk.has_ended && !walk.frame.code.is_root) {
        uint32_t caller = caller_at_sample(&walk);
        SP_TRY(caller ? enter(&walk, caller, caller_depth(&walk.frame)) : step_to_meeting(&walk));
    }
    result.is_whole = !walk.has_ended && !walk.lacks_frames;
    result.site_count = recovered->sites.count - result.first_site;
    return sp_vector_push(&recovered->stacks, result);
}

struct sp_error *sp_go_callers_recover(struct sp_go_callers *callers,
                                       const struct sp_go_reads *reads,
                                       struct sp_recovered_stacks *recovered)
{
    sp_go_evidence_end(&callers->evidence);
    SP_FOR_EACH (stack, &reads->cut_stacks)
        SP_TRY(recover(callers, stack, recovered));
    return NULL;
}
