/* How large the rings and the stack copy are, and how many descriptors it all takes. Each CPU has
 * a ring for samples, and a small one for the sideband (mappings and tasks), so that a flood of
 * samples costs no mapping. Context switches that become waits go with the sideband. Those that
 * only measure CPU time have a third ring, as losing them does little harm. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "formats/base/vector.h"

enum {
    SP_LARGEST_STACK_COPY = 65528,
    SP_SMALLEST_STACK_COPY = 64,
};

struct sp_ring_request {
    uint64_t cpus, page_size;
    uint64_t budget;             /* bytes that may be locked, in all */
    uint64_t samples_per_second; /* on one busy CPU */
    uint32_t stack_size;         /* 0 for the largest that the rings have room for */
    bool waits;
    bool switch_ring; /* wanted, if there is room */
    bool may_batch;   /* the rate is known, and the recorder gets a CPU as soon as it wakes */
};

struct sp_ring_plan {
    uint64_t sample_ring, sideband_ring, switch_ring; /* without the control page; 0 for none */
    uint64_t locked;                                  /* for all CPUs, with the control pages */
    uint64_t ring_ns;    /* how long a busy CPU takes to fill its sample ring */
    uint64_t wake_bytes; /* the recorder wakes when a sample ring holds this much */
    uint32_t stack_size;
    uint32_t shed_stack_size;           /* the copy under overload; 0 if that would not help */
    bool ring_is_short, stack_is_short; /* the budget made them smaller than they should be */
};

/* False if the budget holds not even the smallest rings. */
bool sp_plan_rings(const struct sp_ring_request *request, struct sp_ring_plan *plan);

/* `targets` is the number of threads that are attached to one by one, else 1. `events` counts
 * all but the sideband. */
uint64_t sp_plan_descriptors(uint64_t cpus, uint64_t targets, uint64_t events);

/* Refuses what needs more than `limit`. */
SP_MUST_CHECK struct sp_error *sp_check_descriptors(uint64_t cpus, uint64_t targets,
                                                    uint64_t events, uint64_t limit);

struct sp_cpus {
    uint32_t *items;
    size_t count, capacity;
};

/* Appends the CPUs of a list as sysfs writes it: "0-3,8". */
SP_MUST_CHECK struct sp_error *sp_parse_cpu_list(const char *text, struct sp_cpus *cpus);
