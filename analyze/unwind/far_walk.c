#include "analyze/unwind/far_walk.h"

#include "formats/spool/far_words.h"

enum {
    WORD = 8
};

/* The copy, and then the far stack's words among zeros. It stays empty if there are none. */
static struct sp_error *join(const struct sp_sample_record *sample, uint64_t sp,
                             struct sp_buffer *memory)
{
    struct sp_far_words list = sp_far_words_over(sample->far_stack.words);
    uint64_t size = list.address - sp;
    memory->size = 0;
    if (size > SP_MAX_FAR_STACK_REACH || size < sample->stack.size + WORD)
        return NULL;
    uint8_t *bytes = sp_buffer_room(memory, size);
    SP_TRY_ALLOC(bytes);
    memset(bytes, 0, size);
    while (sp_far_words_next(&list) && list.address - sp <= size - WORD)
        memcpy(bytes + (list.address - sp), &list.value, WORD);
    if (sample->stack.size)
        memcpy(bytes, sample->stack.data, sample->stack.size);
    memory->size = size;
    return NULL;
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
                             struct sp_buffer *memory, struct sp_walk *far_walk)
{
    const struct sp_architecture *architecture = sp_architecture_of(space->process->arch);
    far_walk->depth = 0;
    if (!architecture || !(sample->flags & SP_SAMPLE_HAS_FAR_STACK) ||
        !(sample->register_mask & SP_REGISTER_BIT(architecture->sp)))
        return NULL;
    uint64_t sp = sample->registers[architecture->sp];
    SP_TRY(join(sample, sp, memory));
    if (!memory->size)
        return NULL;

    struct sp_sample_record joined = *sample;
    joined.stack = (struct sp_bytes){memory->data, memory->size};
    joined.flags |= SP_SAMPLE_COPY_AT_TOP;
    SP_TRY(sp_unwind(space, &joined, NULL, far_walk));
    if (far_walk->depth <= walk->depth ||
        memcmp(far_walk->sites, walk->sites, walk->depth * sizeof *walk->sites) != 0 ||
        !last_frame_was_intact(sample, sp, far_walk, architecture->has_link_register))
        far_walk->depth = 0;
    return NULL;
}
