#include "formats/profile/argument_costs.h"

#include "formats/base/interner.h"

/* The frame of a function that counts for a sample. */
struct counted_frame {
    int64_t sample_id, depth;
};

struct argument_summing {
    struct sp_argument_costs *costs;
    struct sp_interner keys;
    struct counted_frame *counted; /* by function */
};

void sp_argument_costs_free(struct sp_argument_costs *costs)
{
    SP_FOR_EACH (argument, &costs->arguments) {
        sp_vector_free(&argument->values);
        sp_map_free(&argument->index_by_bits);
    }
    sp_vector_free(&costs->arguments);
}

static struct sp_error *find_argument(struct argument_summing *summing,
                                      const struct sp_profile_argument *row,
                                      struct sp_argument_cost **found)
{
    struct sp_argument_costs *costs = summing->costs;
    const uintptr_t key[] = {row->function_id, (uintptr_t)row->name, (uintptr_t)row->type};
    uint32_t number;
    SP_TRY(sp_intern(&summing->keys, key, sizeof key, &number));
    if (number == costs->arguments.count) {
        const struct sp_argument_cost argument = {.function_id = row->function_id,
                                                  .name = row->name,
                                                  .type = row->type,
                                                  .kind = row->kind,
                                                  .is_signed = row->is_signed,
                                                  .order = number};
        SP_TRY(sp_vector_push(&costs->arguments, argument));
    }
    *found = &costs->arguments.items[number];
    return NULL;
}

static struct sp_error *find_value(struct sp_argument_cost *argument,
                                   const struct sp_profile_argument *row,
                                   struct sp_value_cost **found)
{
    struct sp_map_entry *entry = sp_map_insert(&argument->index_by_bits, row->bits);
    SP_TRY_ALLOC(entry);
    if (!entry->value) {
        const struct sp_value_cost value = {.bits = row->bits, .enumerator = row->enumerator};
        SP_TRY(sp_vector_push(&argument->values, value));
        entry->value = argument->values.count;
    }
    *found = &argument->values.items[entry->value - 1];
    return NULL;
}

static struct sp_error *add_argument(void *context, const struct sp_profile_argument *row)
{
    struct argument_summing *summing = context;
    struct counted_frame *counted = &summing->counted[row->function_id];
    if (counted->sample_id != row->sample_id)
        *counted = (struct counted_frame){row->sample_id, row->depth};
    if (counted->depth != row->depth)
        return NULL;

    struct sp_argument_cost *argument;
    SP_TRY(find_argument(summing, row, &argument));
    struct sp_value_cost *cost = &argument->unknown;
    if (row->moment != SP_ARGUMENT_UNKNOWN)
        SP_TRY(find_value(argument, row, &cost));
    argument->weight += row->weight;
    cost->weight += row->weight;
    cost->samples++;
    if (row->moment == SP_ARGUMENT_AT_CALL)
        cost->weight_at_call += row->weight;
    return NULL;
}

struct sp_error *sp_read_argument_costs(const struct sp_profile *profile,
                                        struct sp_argument_costs *costs)
{
    SP_AUTO_FREE struct counted_frame *counted = calloc(profile->functions.count, sizeof *counted);
    SP_TRY_ALLOC(counted);
    struct argument_summing summing = {.costs = costs, .counted = counted};
    struct sp_error *error = profile->for_each_argument(profile, add_argument, &summing);
    sp_interner_free(&summing.keys);
    return error;
}
