#include "analyze/unwind/far_walk.h"

#include "formats/spool/far_words.h"

enum {
    WORD = 8
};

/* A stack can be mostly one huge frame, so the memory is kept zeroed, and only what was put into it
 * is erased again. */
static void place_far_words(const struct sp_sample_record *sample, uint64_t sp, uint8_t *bytes,
                            bool erases)
{
    struct sp_far_words list = sp_far_words_over(sample->far_stack.words);
    uint64_t size = list.address - sp;
    while (sp_far_words_next(&list) && list.address - sp <= size - WORD) {
        uint64_t value = erases ? 0 : list.value;
        memcpy(bytes + (list.address - sp), &value, WORD);
    }
}

static struct sp_error *walk_joined(const struct sp_address_space *space,
                                    const struct sp_sample_record *sample, uint64_t sp,
                                    struct sp_far_memory *memory, struct sp_walk *far_walk)
{
    uint64_t size = sp_far_words_over(sample->far_stack.words).address - sp;
    if (size > SP_MAX_FAR_STACK_REACH || size < sample->stack.size + WORD)
        return NULL;
    SP_TRY(sp_vector_resize(&memory->zeros, SP_MAX(size, memory->zeros.count)));
    uint8_t *bytes = memory->zeros.items;
    place_far_words(sample, sp, bytes, false);
    if (sample->stack.size)
        memcpy(bytes, sample->stack.data, sample->stack.size);

    struct sp_sample_record joined = *sample;
    joined.stack = (struct sp_bytes){bytes, size};
    joined.flags |= SP_SAMPLE_COPY_AT_TOP;
    struct sp_error *error = sp_unwind(space, &joined, NULL, far_walk);
    place_far_words(sample, sp, bytes, true);
    memset(bytes, 0, sample->stack.size);
    return error;
}

/* Whether the last return address in the copy was still there when the rest was read. It lies in
 * the frame before the one that it leads to, or at that frame's end. */
static bool last_frame_was_intact(const struct sp_sample_record *sample, uint64_t sp,
                                  const struct sp_walk *far_walk, bool has_link_register)
{
    uint64_t copy_end = sp + sample->stack.size;
    uint64_t intact_from = copy_end - SP_MIN(sample->far_stack.intact_size, sample->stack.size);
    size_t last = 0;
    while (last + 1 < far_walk->depth && far_walk->stack_pointers[last + 1] <= copy_end)
        last++;
    if (!last)
        return true;
    if (has_link_register)
        return far_walk->stack_pointers[last - 1] >= intact_from;
    return far_walk->stack_pointers[last] - WORD >= intact_from;
}

struct sp_error *sp_walk_far(const struct sp_address_space *space,
                             const struct sp_sample_record *sample, const struct sp_walk *walk,
                             struct sp_far_memory *memory, struct sp_walk *far_walk,
                             bool *has_moved_on)
{
    const struct sp_architecture *architecture = sp_architecture_of(space->process->arch);
    *has_moved_on = false;
    far_walk->depth = 0;
    if (!architecture || !(sample->flags & SP_SAMPLE_HAS_FAR_STACK) ||
        sample->flags & SP_SAMPLE_FAR_STACK_IS_GOROUTINE ||
        !(sample->register_mask & SP_REGISTER_BIT(architecture->sp)))
        return NULL;
    uint64_t sp = sample->registers[architecture->sp];
    SP_TRY(walk_joined(space, sample, sp, memory, far_walk));
    if (far_walk->depth <= walk->depth ||
        memcmp(far_walk->sites, walk->sites, walk->depth * sizeof *walk->sites) != 0)
        far_walk->depth = 0;
    *has_moved_on = !far_walk->depth ||
                    !last_frame_was_intact(sample, sp, far_walk, architecture->has_link_register);
    return NULL;
}
