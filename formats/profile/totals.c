#include "formats/profile/totals.h"

#include "formats/profile/summation.h"

static struct sp_error *describe_profile_frame(void *context, uint32_t id,
                                               struct sp_summed_frame *summed)
{
    const struct sp_profile *profile = context;
    const struct sp_profile_frame *frame = &profile->frames.items[id];
    *summed = (struct sp_summed_frame){.function_id = frame->function_id,
                                       .outer_function_id = frame->outer_function_id,
                                       .file_id = frame->file_id,
                                       .line = frame->line};
    return NULL;
}

struct sp_error *sp_totals_of_stacks(const struct sp_profile *profile,
                                     const struct sp_stack_weight *weights,
                                     enum sp_totals_kind kind, struct sp_totals *totals)
{
    SP_AUTO(sp_summation_destroy) struct sp_summation *summation = NULL;
    SP_TRY(sp_summation_create(describe_profile_frame, (void *)profile, &summation));
    for (uint32_t id = 1; id < profile->stacks.count; id++) {
        const struct sp_profile_stack *stack = &profile->stacks.items[id];
        if (weights[id].samples && stack->depth)
            SP_TRY(sp_summation_add(summation, stack->frame_ids, stack->depth, weights[id]));
    }
    return sp_summation_totals(summation, kind, totals);
}

void sp_totals_free(struct sp_totals *totals)
{
    sp_vector_free(&totals->rows);
}
