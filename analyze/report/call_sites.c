#include "analyze/report/call_sites.h"

#include "analyze/query/own_code.h"
#include "formats/base/text.h"
#include "formats/export/shorten.h"

/* How good a call site a frame is, worst first. */
enum rank {
    KERNEL,
    PLACEHOLDER, /* such as [frames missing] */
    C_LIBRARY,
    OTHER_CODE,
    OWN_CODE,
};

static bool is_c_library(const char *module)
{
    static const char *const prefixes[] = {"libc.so", "libc-",     "libpthread", "librt", "ld-",
                                           "libgcc",  "libstdc++", "libc++",     "[vdso]"};
    for (size_t i = 0; module && i < SP_COUNT_OF(prefixes); i++) {
        if (sp_starts_with(module, prefixes[i]))
            return true;
    }
    return false;
}

static enum rank rank_of(const struct sp_profile *profile, const struct sp_profile_frame *frame,
                         bool is_own)
{
    if (frame->kind == SP_PROFILE_KERNEL)
        return KERNEL;
    if (!frame->module_id)
        return PLACEHOLDER;
    if (is_own)
        return OWN_CODE;
    return is_c_library(profile->modules.items[frame->module_id].name) ? C_LIBRARY : OTHER_CODE;
}

struct sp_error *sp_call_sites_init(struct sp_call_sites *sites, const struct sp_profile *profile)
{
    *sites = (struct sp_call_sites){.profile = profile};
    SP_TRY(sp_vector_resize(&sites->frame_ranks, profile->frames.count));
    SP_TRY(sp_vector_resize(&sites->depths, profile->stacks.count));
    SP_AUTO_FREE bool *is_own = calloc(profile->frames.count, sizeof *is_own);
    SP_TRY_ALLOC(is_own);
    SP_TRY(sp_find_own_frames(profile, &(struct sp_filter_words){0}, is_own));
    SP_FOR_EACH (frame, &profile->frames)
        sites->frame_ranks.items[frame->id] = rank_of(profile, frame, is_own[frame->id]);
    return NULL;
}

void sp_call_sites_free(struct sp_call_sites *sites)
{
    sp_vector_free(&sites->frame_ranks);
    sp_vector_free(&sites->depths);
    sp_interner_free(&sites->paths);
    sp_interner_free(&sites->path_keys);
    sp_vector_free(&sites->path_numbers);
}

static enum rank rank_at(const struct sp_call_sites *sites, uint32_t stack_id, uint32_t depth)
{
    return sites->frame_ranks.items[sites->profile->stacks.items[stack_id].frame_ids[depth]];
}

static const struct sp_profile_function *function_at(const struct sp_call_sites *sites,
                                                     uint32_t stack_id, uint32_t depth)
{
    const struct sp_profile *profile = sites->profile;
    return &profile->functions.items[sp_profile_frame_at(profile, stack_id, depth)->function_id];
}

uint32_t sp_call_site_depth(struct sp_call_sites *sites, uint32_t stack_id)
{
    uint32_t *known = &sites->depths.items[stack_id];
    if (*known)
        return *known - 1;
    uint32_t best = 0, count = sites->profile->stacks.items[stack_id].depth;
    for (uint32_t depth = 1; depth < count; depth++) {
        if (rank_at(sites, stack_id, depth) > rank_at(sites, stack_id, best))
            best = depth;
    }
    /* A kernel thread is named for what calls the scheduler. */
    while (rank_at(sites, stack_id, best) == KERNEL && best + 1 < count &&
           strstr(function_at(sites, stack_id, best)->name, "schedule"))
        best++;
    *known = best + 1;
    return best;
}

const struct sp_profile_frame *sp_call_site(struct sp_call_sites *sites, uint32_t stack_id)
{
    return sp_profile_frame_at(sites->profile, stack_id, sp_call_site_depth(sites, stack_id));
}

bool sp_is_like_call_site(struct sp_call_sites *sites, uint32_t stack_id, uint32_t depth)
{
    return rank_at(sites, stack_id, depth) ==
           rank_at(sites, stack_id, sp_call_site_depth(sites, stack_id));
}

const char *sp_called_from_site(struct sp_call_sites *sites, uint32_t stack_id)
{
    for (uint32_t depth = sp_call_site_depth(sites, stack_id); depth-- > 0;) {
        const struct sp_profile_function *function = function_at(sites, stack_id, depth);
        if (rank_at(sites, stack_id, depth) > PLACEHOLDER && !function->unnamed)
            return function->name;
    }
    return NULL;
}

bool sp_site_calls_through(struct sp_call_sites *sites, uint32_t stack_id, const char *word)
{
    for (uint32_t depth = sp_call_site_depth(sites, stack_id); depth-- > 0;) {
        if (rank_at(sites, stack_id, depth) != KERNEL &&
            strcasestr(function_at(sites, stack_id, depth)->name, word))
            return true;
    }
    return false;
}

static void append_path(struct sp_buffer *text, struct sp_call_sites *sites, uint32_t stack_id,
                        uint32_t length)
{
    uint32_t site = sp_call_site_depth(sites, stack_id);
    for (uint32_t depth = site; length && depth < sites->profile->stacks.items[stack_id].depth;
         depth++) {
        const struct sp_profile_function *function = function_at(sites, stack_id, depth);
        if (depth > site && (function->unnamed || !sp_is_like_call_site(sites, stack_id, depth)))
            continue;
        if (depth > site)
            sp_buffer_text(text, " < ");
        sp_drop_templates(text, function->name, 0, "..");
        length--;
    }
}

struct sp_error *sp_call_path(struct sp_call_sites *sites, uint32_t stack_id, uint32_t length,
                              const char **path)
{
    uint32_t key;
    SP_TRY(sp_intern(&sites->path_keys, (uint32_t[]){stack_id, length}, 2 * sizeof length, &key));
    if (key == sites->path_numbers.count) {
        SP_AUTO_BUFFER struct sp_buffer text = {0};
        append_path(&text, sites, stack_id, length);
        SP_TRY_ALLOC(sp_buffer_string(&text));
        uint32_t number;
        SP_TRY(sp_intern_string(&sites->paths, sp_buffer_string(&text), &number));
        SP_TRY(sp_vector_push(&sites->path_numbers, number));
    }
    *path = sp_interned_string(&sites->paths, sites->path_numbers.items[key]);
    return NULL;
}

/* Each stack is there three times, as one stack can be that of samples of each kind. */
enum stack_version {
    WHOLE,
    FROM_CALL_SITE,
    WITHOUT_KERNEL,
    VERSION_COUNT,
};

struct cut_sums {
    const struct sp_profile *profile;
    struct sp_stack_weight *weights;
};

static enum stack_version version_for(const struct sp_profile *profile,
                                      const struct sp_profile_sample *sample)
{
    const struct sp_profile_event *event = &profile->events.items[sample->stored_event_id];
    if (event->is_off_cpu)
        return FROM_CALL_SITE;
    if (event->is_wait)
        return WITHOUT_KERNEL;
    return WHOLE;
}

static struct sp_error *add_to_version(void *context, const struct sp_profile_sample *sample)
{
    const struct cut_sums *sums = context;
    enum stack_version version = version_for(sums->profile, sample);
    struct sp_stack_weight *sum =
        &sums->weights[(size_t)sample->stack_id * VERSION_COUNT + version];
    sum->weight += sample->weight;
    sum->samples++;
    return NULL;
}

static struct sp_profile_stack cut_stack(struct sp_call_sites *sites, uint32_t stack_id,
                                         enum stack_version version)
{
    struct sp_profile_stack stack = sites->profile->stacks.items[stack_id];
    uint32_t cut = 0, site = sp_call_site_depth(sites, stack_id);
    if (version == FROM_CALL_SITE)
        cut = site;
    while (version == WITHOUT_KERNEL && cut < site && rank_at(sites, stack_id, cut) == KERNEL)
        cut++;
    return (struct sp_profile_stack){stack.frame_ids + cut, stack.depth - cut};
}

const struct sp_profile_frame *sp_charged_frame(struct sp_call_sites *sites,
                                                const struct sp_profile_sample *sample)
{
    struct sp_profile_stack stack =
        cut_stack(sites, sample->stack_id, version_for(sites->profile, sample));
    return &sites->profile->frames.items[stack.frame_ids[0]];
}

struct sp_error *sp_cut_at_call_sites(const struct sp_profile *profile, struct sp_cut_profile *cut)
{
    SP_AUTO_CALL_SITES struct sp_call_sites sites = {0};
    SP_TRY(sp_call_sites_init(&sites, profile));
    size_t count = profile->stacks.count * VERSION_COUNT;
    struct sp_profile_stack *stacks = calloc(count, sizeof *stacks);
    cut->profile = *profile;
    cut->profile.stacks.items = stacks;
    cut->profile.stacks.count = count;
    cut->weights = calloc(count, sizeof *cut->weights);
    SP_TRY_ALLOC(cut->weights && stacks);
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, add_to_version,
                                    &(struct cut_sums){profile, cut->weights}));
    for (size_t i = 0; i < count; i++) {
        if (cut->weights[i].samples)
            stacks[i] = cut_stack(&sites, (uint32_t)(i / VERSION_COUNT), i % VERSION_COUNT);
    }
    return NULL;
}

void sp_cut_profile_free(struct sp_cut_profile *cut)
{
    free(cut->profile.stacks.items);
    free(cut->weights);
}
