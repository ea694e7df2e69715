#include "analyze/query/hiding.h"

#include <assert.h>

#include "analyze/query/function_set.h"
#include "analyze/query/own_code.h"
#include "formats/base/map.h"

struct sp_hiding {
    struct sp_profile *profile;
    const struct sp_frame_filter *filter;
    struct sp_hiding_matches matches;

    /* These stand for a stack that has no frame left. They are 0 where that cannot happen. */
    uint32_t hidden_function_id, hidden_frame_id;

    SP_VECTOR(bool) hidden_modules;
    struct sp_function_set hidden_functions;
    SP_VECTOR(bool) hidden_frames;

    struct sp_map copies; /* of inlined frames, by the frame and the one that it is now inside */

    /* While a stack is folded: its frames so far, root first, and each function's last place. */
    SP_VECTOR(uint32_t) path;
    SP_VECTOR(uint32_t) last_places;
};

static struct sp_error *match_modules(struct sp_hiding *hiding)
{
    const struct sp_filter_words *names = &hiding->filter->hidden_modules;
    SP_TRY(sp_vector_resize(&hiding->hidden_modules, hiding->profile->modules.count));
    SP_FOR_EACH (module, &hiding->profile->modules) {
        if (sp_filter_words_match(names, module->name) ||
            sp_filter_words_match(names, module->path)) {
            hiding->hidden_modules.items[module->id] = true;
            hiding->matches.modules = true;
        }
    }
    return NULL;
}

struct sp_error *sp_hiding_create(struct sp_profile *profile, const struct sp_frame_filter *filter,
                                  struct sp_hiding **hiding)
{
    SP_AUTO(sp_hiding_destroy) struct sp_hiding *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->profile = profile;
    new->filter = filter;
    SP_TRY(match_modules(new));
    SP_TRY(sp_function_set_match(&new->hidden_functions, profile, "--hide",
                                 &filter->hidden_functions));
    new->matches.functions = new->hidden_functions.count > 0;
    if (new->matches.modules || new->matches.functions || filter->mine) {
        new->hidden_function_id = (uint32_t)profile->functions.count;
        struct sp_profile_function hidden = {.id = new->hidden_function_id, .name = "[hidden]"};
        SP_TRY(sp_vector_push(&profile->functions, hidden));
    }
    *hiding = SP_TAKE(new);
    return NULL;
}

void sp_hiding_destroy(struct sp_hiding *hiding)
{
    if (!hiding)
        return;
    sp_vector_free(&hiding->hidden_modules);
    sp_function_set_free(&hiding->hidden_functions);
    sp_vector_free(&hiding->hidden_frames);
    sp_map_free(&hiding->copies);
    sp_vector_free(&hiding->path);
    sp_vector_free(&hiding->last_places);
    free(hiding);
}

bool sp_hiding_changes_totals(const struct sp_hiding *hiding)
{
    return hiding->hidden_function_id || hiding->filter->fold_recursion;
}

struct sp_hiding_matches sp_hiding_matches_of(const struct sp_hiding *hiding)
{
    return hiding->matches;
}

static bool hides_frame(const struct sp_hiding *hiding, const struct sp_profile_frame *frame,
                        bool is_own)
{
    if (hiding->filter->mine && !is_own)
        return true;
    if (hiding->filter->no_inlines && frame->inlined)
        return true;
    return hiding->hidden_modules.items[frame->module_id] ||
           sp_function_set_holds(&hiding->hidden_functions, frame->function_id);
}

struct sp_error *sp_hiding_judge_frames(struct sp_hiding *hiding)
{
    struct sp_profile *profile = hiding->profile;
    SP_AUTO_FREE bool *is_own = calloc(profile->frames.count, sizeof *is_own);
    SP_TRY_ALLOC(is_own);
    if (hiding->filter->mine)
        SP_TRY(sp_find_own_frames(profile, &hiding->filter->own_directories, is_own));
    SP_TRY(sp_vector_resize(&hiding->hidden_frames, profile->frames.count));
    SP_FOR_EACH (frame, &profile->frames) {
        hiding->hidden_frames.items[frame->id] = hides_frame(hiding, frame, is_own[frame->id]);
        if (frame->module_id && is_own[frame->id])
            hiding->matches.own_code = true;
    }
    if (!hiding->hidden_function_id)
        return NULL;
    hiding->hidden_frame_id = (uint32_t)profile->frames.count;
    struct sp_profile_frame hidden = {.id = hiding->hidden_frame_id,
                                      .function_id = hiding->hidden_function_id,
                                      .outer_function_id = hiding->hidden_function_id};
    return sp_vector_push(&profile->frames, hidden);
}

/* Only a damaged stack names a frame that was added here. */
static bool is_hidden(const struct sp_hiding *hiding, uint32_t frame_id)
{
    return frame_id < hiding->hidden_frames.count && hiding->hidden_frames.items[frame_id];
}

static void remove_hidden(const struct sp_hiding *hiding, uint32_t *frame_ids, uint32_t *depth)
{
    uint32_t root = frame_ids[*depth - 1], kept = 0;
    for (uint32_t i = 0; i < *depth; i++) {
        if (!is_hidden(hiding, frame_ids[i]))
            frame_ids[kept++] = frame_ids[i];
    }
    /* With --no-inlines alone, only a stack that was cut inside an inlined call is left empty. */
    if (!kept)
        frame_ids[kept++] = hiding->hidden_frame_id ?: root;
    *depth = kept;
}

/* Walking from the root, a call that comes back to a function closes a loop. The loop is cut out
 * if all of its functions are also nearer the root. So every function stays on the stack and every
 * call that is left did happen: no function's self or total cost changes. A wrapper that merely
 * occurs twice, such as call_once, takes nothing with it. */
static struct sp_error *fold_recursion(struct sp_hiding *hiding, uint32_t *frame_ids,
                                       uint32_t *depth)
{
    const struct sp_profile_frame *frames = hiding->profile->frames.items;
    SP_TRY(sp_vector_resize(&hiding->last_places, hiding->profile->functions.count));
    SP_TRY(sp_vector_resize(&hiding->path, *depth));
    uint32_t *path = hiding->path.items;
    uint32_t *last_places = hiding->last_places.items; /* counted from 1, and 0 for none */
    uint32_t length = 0, last_newcomer = 0;
    for (uint32_t i = *depth; i > 0; i--) {
        uint32_t function_id = frames[frame_ids[i - 1]].function_id;
        uint32_t place = last_places[function_id];
        if (!place)
            last_newcomer = length + 1;
        else if (place >= last_newcomer && place <= length &&
                 frames[path[place - 1]].function_id == function_id)
            length = place - 1;
        path[length++] = frame_ids[i - 1];
        last_places[function_id] = length;
    }
    for (uint32_t i = 0; i < length; i++) {
        frame_ids[i] = path[length - 1 - i];
        last_places[frames[frame_ids[i]].function_id] = 0;
    }
    *depth = length;
    return NULL;
}

/* The frames of one address have consecutive ids, innermost first. */
static bool is_inlined_in(const struct sp_profile *profile, uint32_t inner_id, uint32_t outer_id)
{
    uint32_t id = inner_id;
    while (id < outer_id && profile->frames.items[id].inlined)
        id++;
    return id == outer_id && id != inner_id;
}

/* `outer_id` is 0 for a frame that is no longer inside any. */
static struct sp_error *copy_inlined_frame(struct sp_hiding *hiding, uint32_t outer_id,
                                           uint32_t *frame_id)
{
    struct sp_profile *profile = hiding->profile;
    struct sp_map_entry *known =
        sp_map_insert(&hiding->copies, (uint64_t)*frame_id << 32 | outer_id);
    SP_TRY_ALLOC(known);
    if (!known->value) {
        struct sp_profile_frame copy = profile->frames.items[*frame_id];
        copy.id = (uint32_t)profile->frames.count;
        copy.inlined = outer_id != 0;
        copy.outer_function_id = profile->frames.items[outer_id].outer_function_id;
        if (!copy.inlined)
            copy.outer_function_id = copy.function_id;
        SP_TRY(sp_vector_push(&profile->frames, copy));
        known->value = copy.id;
    }
    *frame_id = (uint32_t)known->value;
    return NULL;
}

/* Exports take an inlined frame to share its address with the next one towards the root. */
static struct sp_error *mend_inlined_frames(struct sp_hiding *hiding, uint32_t *frame_ids,
                                            uint32_t depth)
{
    uint32_t stored_caller = 0, caller = 0;
    for (uint32_t i = depth; i > 0; i--) {
        uint32_t stored = frame_ids[i - 1];
        bool is_intact = caller == stored + 1 && caller == stored_caller;
        if (hiding->profile->frames.items[stored].inlined && !is_intact) {
            bool is_inside = is_inlined_in(hiding->profile, stored, stored_caller);
            SP_TRY(copy_inlined_frame(hiding, is_inside ? caller : 0, &frame_ids[i - 1]));
        }
        stored_caller = stored;
        caller = frame_ids[i - 1];
    }
    return NULL;
}

struct sp_error *sp_hiding_edit(struct sp_hiding *hiding, uint32_t *frame_ids, uint32_t *depth)
{
    assert(*depth > 0);
    if (!sp_hiding_changes_totals(hiding) && !hiding->filter->no_inlines)
        return NULL;
    remove_hidden(hiding, frame_ids, depth);
    if (hiding->filter->fold_recursion)
        SP_TRY(fold_recursion(hiding, frame_ids, depth));
    return mend_inlined_frames(hiding, frame_ids, *depth);
}
