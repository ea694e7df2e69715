/* When each run's heap was largest. The allocations are replayed in time order: each adds its
 * weight when it is made, and takes it away when it is released. */
#pragma once

#include "analyze/query/load.h"

/* Fills `peaks_ns`, by run id, with the first moment in the run's window at which the most bytes
 * were live. `processes` says by id whose allocations count. A run without any gets INT64_MIN. */
SP_MUST_CHECK struct sp_error *sp_find_heap_peaks(const struct sp_loader *loader,
                                                  const bool *processes, int64_t *peaks_ns);

/* When an allocation was freed. What is never freed goes when its process does. */
int64_t sp_released_ns(const struct sp_profile *profile, const struct sp_profile_sample *sample);
