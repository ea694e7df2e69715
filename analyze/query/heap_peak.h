/* When each run's heap was largest. The allocations are replayed in time order: each adds its
 * weight when it is made, and takes it away when it is released. */
#pragma once

#include "analyze/query/load.h"

struct sp_peak_search {
    const bool *processes; /* by id: whose allocations count */
    int64_t from_ns, to_ns;
};

/* Fills `peaks_ns`, by run id, with the first moment at which the most bytes were live. A run
 * without allocations gets INT64_MIN. */
SP_MUST_CHECK struct sp_error *sp_find_heap_peaks(const struct sp_loader *loader,
                                                  const struct sp_peak_search *search,
                                                  int64_t *peaks_ns);

/* When an allocation was freed. What is never freed goes when its process does. */
int64_t sp_released_ns(const struct sp_profile *profile, const struct sp_profile_sample *sample);
