#include "formats/export/profile.h"

struct stack_sums {
    uint32_t event_id;
    struct sp_stack_weight *weights;
};

static struct sp_error *add_to_stack(void *context, const struct sp_profile_sample *sample)
{
    const struct stack_sums *sums = context;
    if (!sums->event_id || sample->event_id == sums->event_id) {
        sums->weights[sample->stack_id].weight += sample->weight;
        sums->weights[sample->stack_id].samples++;
    }
    return NULL;
}

struct sp_error *sp_profile_sum_stacks(const struct sp_profile *profile, uint32_t event_id,
                                       struct sp_stack_weight **weights)
{
    SP_AUTO_FREE struct sp_stack_weight *new = calloc(profile->stacks.count, sizeof *new);
    SP_TRY_ALLOC(new);
    struct stack_sums sums = {event_id, new};
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, add_to_stack, &sums));
    *weights = SP_TAKE(new);
    return NULL;
}

const char *sp_profile_unwind_name(enum sp_profile_unwind unwind)
{
    static const char *const names[] = {"complete",       "truncated", "missing_binary",
                                        "no_unwind_info", "broken",    "unknown"};
    return names[unwind];
}

const char *sp_profile_kind_name(enum sp_profile_frame_kind kind)
{
    static const char *const names[] = {"user", "kernel", "jit"};
    return names[kind];
}
