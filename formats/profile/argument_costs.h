/* What the selected samples cost with each value of each argument.
 *
 * A sample counts once for a function. In a recursion that is with the innermost frame's values. */
#pragma once

#include "formats/base/map.h"
#include "formats/profile/profile.h"

struct sp_value_cost {
    uint64_t bits;
    const char *enumerator; /* or NULL */
    int64_t weight, samples;
    int64_t weight_at_call; /* the part for which it is known to be the value that was passed */
};

struct sp_argument_cost {
    uint32_t function_id;
    const char *name, *type;
    enum sp_scalar_kind kind;
    bool is_signed;
    size_t order; /* in which the arguments were met, which is that of their declaration */
    int64_t weight;
    SP_VECTOR(struct sp_value_cost) values;
    struct sp_value_cost unknown;
    struct sp_map index_by_bits;
};

/* Zeroed, it is empty. */
struct sp_argument_costs {
    SP_VECTOR(struct sp_argument_cost) arguments;
};

/* The values are in no particular order. */
SP_MUST_CHECK struct sp_error *sp_read_argument_costs(const struct sp_profile *profile,
                                                      struct sp_argument_costs *costs);
void sp_argument_costs_free(struct sp_argument_costs *costs);
#define SP_AUTO_ARGUMENT_COSTS __attribute__((cleanup(sp_argument_costs_free)))
