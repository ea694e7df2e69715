/* With more hardware events than counters, the kernel lets them take turns. An event's samples then
 * stand for only a part of the time, and their weights are scaled up to all of it. */
#pragma once

#include <stdint.h>

/* Zeroed, it scales nothing. */
struct sp_multiplexing {
    uint64_t ran_ns, counted_ns; /* as last given */
    double missed;               /* the time without a counter, for each unit of time with one */
};

/* So far the targets have run for `ran_ns`, and the event had a counter for `counted_ns` of that.
 */
static inline void sp_multiplexing_update(struct sp_multiplexing *multiplexing, uint64_t ran_ns,
                                          uint64_t counted_ns)
{
    /* Turns last a few milliseconds, so less than this says little. */
    const uint64_t shortest_ns = 10000000;
    if (counted_ns < multiplexing->counted_ns + shortest_ns || ran_ns < multiplexing->ran_ns)
        return;
    double ran = (double)(ran_ns - multiplexing->ran_ns);
    double counted = (double)(counted_ns - multiplexing->counted_ns);
    /* The two are not read at the same instant. */
    double missed = ran > 1.01 * counted ? ran / counted - 1 : 0;
    *multiplexing = (struct sp_multiplexing){ran_ns, counted_ns, missed};
}

static inline uint64_t sp_multiplexing_scale(const struct sp_multiplexing *multiplexing,
                                             uint64_t weight)
{
    return weight + (uint64_t)((double)weight * multiplexing->missed + 0.5);
}
