#include "analyze/goroutine/reads.h"

#include "analyze/unwind/go.h"
#include "formats/spool/goroutine_reads.h"

enum {
    WORD = 8
};

/* `*site` is NULL unless Go code can return to the address. */
static struct sp_error *find_caller(const struct sp_address_space *space, uint64_t return_address,
                                    const struct sp_site **site)
{
    SP_TRY(sp_site_at(space, sp_inside_call(return_address), site));
    if (*site && (*site)->return_kind != SP_RETURN_AFTER_CALL) {
        SP_TRY(sp_site_at(space, return_address, site));
        if (*site && (*site)->rule->kind != SP_RULE_OUTERMOST)
            *site = NULL;
    }
    if (*site && !(*site)->is_go)
        *site = NULL;
    return NULL;
}

static struct sp_error *add_read(struct sp_go_reads *reads, const struct sp_address_space *space,
                                 struct sp_go_moment moment, struct sp_bytes bytes)
{
    struct sp_far_words list = sp_far_words_over(bytes);
    uint64_t top = list.address;
    struct sp_go_read read = {
        .moment = moment, .depth = (uint32_t)top, .first_frame = reads->frames.count};
    bool is_sound = top <= SP_MAX_STACK_BYTES;
    uint64_t innermost = 0;
    while (is_sound && sp_far_words_next(&list)) {
        const struct sp_site *site;
        SP_TRY(find_caller(space, list.value, &site));
        is_sound = site && list.address < top;
        if (is_sound) {
            const struct sp_go_frame frame = {site->number, (uint32_t)(top - list.address)};
            SP_TRY(sp_vector_push(&reads->frames, frame));
        }
        innermost = list.value;
    }
    read.frame_count = reads->frames.count - read.first_frame;
    if (is_sound && read.frame_count >= 2) {
        SP_TRY(sp_go_returns_from_c(space, innermost, &is_sound));
        if (is_sound)
            return sp_vector_push(&reads->reads, read);
    }
    reads->frames.count = read.first_frame;
    return NULL;
}

/* The copy may also hold the calls of a callback's callers, and what earlier calls left. 0 if the
 * recorder found none at `offset`. */
static uint32_t depth_of_call(struct sp_bytes calls, uint64_t offset)
{
    struct sp_far_words list = sp_far_words_over(calls);
    while (sp_far_words_next(&list)) {
        if (list.address == offset && list.value <= SP_MAX_STACK_BYTES)
            return (uint32_t)list.value;
    }
    return 0;
}

struct sp_error *sp_go_reads_add(struct sp_go_reads *reads, const struct sp_address_space *space,
                                 uint32_t tid, const struct sp_sample_record *record,
                                 const struct sp_walk *walk, size_t sample)
{
    const uint32_t flags = SP_SAMPLE_HAS_FAR_STACK | SP_SAMPLE_FAR_STACK_IS_GOROUTINE;
    if ((record->flags & flags) != flags || space->process->arch != SP_ARCH_X86_64)
        return NULL;
    struct sp_goroutine_reads lists = sp_goroutine_reads_in(record->far_stack.words);
    const struct sp_go_moment before = {tid, space->time_ns - lists.lead_ns};
    const struct sp_go_moment after = {tid, space->time_ns + record->far_stack.delay_ns};
    SP_TRY(add_read(reads, space, before, lists.before));
    SP_TRY(add_read(reads, space, after, lists.after));
    if (walk->ending != SP_END_GO_STACK || walk->depth < 2)
        return NULL;

    size_t last = walk->depth - 1;
    uint64_t offset = walk->stack_pointers[last] - WORD - walk->stack_pointers[0];
    const struct sp_cut_go_stack stack = {.sample = sample,
                                          .moment = {tid, space->time_ns},
                                          .depth = depth_of_call(lists.calls, offset),
                                          .switcher = walk->sites[last],
                                          .callee = walk->sites[last - 1]};
    return stack.depth ? sp_vector_push(&reads->cut_stacks, stack) : NULL;
}

void sp_go_reads_clear(struct sp_go_reads *reads)
{
    reads->cut_stacks.count = 0;
    reads->reads.count = 0;
    reads->frames.count = 0;
}

void sp_go_reads_free(struct sp_go_reads *reads)
{
    sp_vector_free(&reads->cut_stacks);
    sp_vector_free(&reads->reads);
    sp_vector_free(&reads->frames);
}
