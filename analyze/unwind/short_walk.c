#include "analyze/unwind/short_walk.h"

enum {
    CACHE_LINE = 64,
    FETCH_AHEAD = 24 * CACHE_LINE,
};

struct frame {
    uint64_t sp, fp;
    bool knows_fp;
};

/* Each frame's place follows from the one before, so a copy that is not in the processor's cache
 * would cost a whole miss for each. */
static inline void fetch_ahead(const struct sp_stack_copy *stack, uint64_t sp, size_t *fetched)
{
    uint64_t reached = sp - stack->start;
    if (reached >= stack->bytes.size)
        return;
    size_t until = SP_MIN(reached + FETCH_AHEAD, stack->bytes.size);
    for (*fetched = SP_MAX(*fetched, reached); *fetched < until; *fetched += CACHE_LINE)
        __builtin_prefetch(stack->bytes.data + *fetched);
}

/* `*cached` is NULL for an address that the cache does not take. */
static inline struct sp_error *find_site(const struct sp_address_space *space, uint64_t address,
                                         const struct sp_cached_site **cached)
{
    const struct sp_cached_site *slot = sp_cache_slot(space->cache, address);
    uint64_t layout = space->process->layout;
    *cached = slot;
    if (SP_LIKELY(slot->address == address && slot->layout == layout))
        return NULL;
    const struct sp_site *site;
    SP_TRY(sp_site_at(space, address, &site));
    if (slot->address != address || slot->layout != layout)
        *cached = NULL;
    return NULL;
}

static inline bool find_cfa(const struct sp_cached_site *site, const struct frame *frame,
                            uint64_t *cfa)
{
    if (site->kind == SP_SHORT_RULE_FROM_SP) {
        *cfa = frame->sp + (uint64_t)site->cfa_offset;
        return true;
    }
    *cfa = frame->fp + (uint64_t)site->cfa_offset;
    return site->kind == SP_SHORT_RULE_FROM_FP && frame->knows_fp;
}

static inline void enter_caller(const struct sp_cached_site *site,
                                const struct sp_stack_copy *stack, uint64_t cfa,
                                struct frame *frame)
{
    uint64_t fp_slot = cfa + (uint64_t)site->fp_offset;
    if (site->fp_offset && !sp_slot_is_popped(stack, fp_slot))
        frame->knows_fp = sp_stack_word(stack, fp_slot, &frame->fp);
    frame->sp = cfa;
}

struct sp_error *sp_short_walk(const struct sp_address_space *space,
                               const struct sp_architecture *architecture,
                               const struct sp_sample_record *sample, struct sp_walk *walk,
                               bool *is_whole)
{
    const struct sp_stack_copy stack = {sample->registers[architecture->sp], sample->stack};
    struct frame frame = {.sp = stack.start,
                          .fp = sample->registers[architecture->fp],
                          .knows_fp = sample->register_mask & SP_REGISTER_BIT(architecture->fp)};
    bool has_link = architecture->has_link_register &&
                    sample->register_mask & SP_REGISTER_BIT(architecture->return_column);
    uint64_t address = sample->registers[architecture->pc];
    uint64_t code_address_mask = sp_code_address_mask(space);
    size_t fetched = 0;
    *is_whole = false;
    for (size_t depth = 0; depth < SP_MAX_DEPTH; depth++) {
        bool is_leaf = depth == 0;
        const struct sp_cached_site *site;
        fetch_ahead(&stack, frame.sp, &fetched);
        SP_TRY(find_site(space, address, &site));
        if (!site || (!is_leaf && !site->follows_call))
            return NULL;
        walk->sites[depth] = site->number;
        walk->stack_pointers[depth] = frame.sp;
        if (site->kind == SP_SHORT_RULE_OUTERMOST) {
            walk->depth = depth + 1;
            *is_whole = true;
            return NULL;
        }

        /* A caller's frame lies above its callee's. A leaf may have no frame at all. */
        uint64_t cfa, return_address;
        if (!find_cfa(site, &frame, &cfa) || cfa < frame.sp || (cfa == frame.sp && !is_leaf))
            return NULL;
        if (site->return_offset) {
            if (!sp_stack_word(&stack, cfa + (uint64_t)site->return_offset, &return_address))
                return NULL;
        } else if (is_leaf && has_link) {
            return_address = sample->registers[architecture->return_column];
        } else {
            return NULL;
        }
        enter_caller(site, &stack, cfa, &frame);
        address = sp_inside_call(return_address & code_address_mask);
    }
    return NULL;
}
