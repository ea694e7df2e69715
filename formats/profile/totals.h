/* Costs by function, line and call, as the database's views of totals define them. Reports need
 * them for any filter, so they can be summed from the selected stacks, by the code that sums the
 * stored ones (summation.h). */
#pragma once

#include "formats/profile/profile.h"

/* A sample counts once in `total`, however often its stack holds the key. */
struct sp_total {
    uint32_t function_id;
    uint32_t file_id, line; /* for lines; 0 where unknown */
    uint32_t caller_id;     /* for calls */
    int64_t self, total, self_samples, total_samples;
};

struct sp_totals {
    SP_VECTOR(struct sp_total) rows; /* in the order of their keys */
};

/* Fills an empty `totals` from what sp_profile_sum_stacks gave. */
SP_MUST_CHECK struct sp_error *sp_totals_of_stacks(const struct sp_profile *profile,
                                                   const struct sp_stack_weight *weights,
                                                   enum sp_totals_kind kind,
                                                   struct sp_totals *totals);

void sp_totals_free(struct sp_totals *totals);
#define SP_AUTO_TOTALS __attribute__((cleanup(sp_totals_free)))
