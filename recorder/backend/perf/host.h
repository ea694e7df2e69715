/* What this host lets us do with perf events, and the rings that all events write to. */
#pragma once

#include "recorder/backend/perf/perf.h"
#include "recorder/backend/perf/plan.h"
#include "recorder/backend/perf/ring.h"
#include "recorder/backend/perf/tracepoints.h"

/* PERF_FORMAT_LOST, which headers before Linux 6.0 lack. */
#define SP_PERF_FORMAT_LOST (1U << 4)

struct sp_perf_host {
    struct sp_cpus cpus; /* those that are online */
    char offline_cpus[128];
    bool sees_kernel, has_build_ids, counts_losses;
    bool may_starve;             /* we cannot take a CPU from the targets when we need it */
    bool sideband_wakes_at_once; /* else its rings wake us only when they fill */
    uint64_t highest_frequency;
    int64_t clock_offset_ns; /* of our time namespace, which the kernel's records ignore */
    struct sp_tracepoints tracepoints;
    struct sp_ring_plan plan;
    /* By CPU, then by kind. A ring belongs to an idle event on sp-rec itself, so it outlives any
     * target. */
    SP_VECTOR(struct sp_ring) rings;
};

static inline struct sp_ring *sp_perf_ring(const struct sp_perf_host *host, size_t cpu_place,
                                           enum sp_ring_kind kind)
{
    size_t rings_per_cpu = host->plan.switch_ring ? 3 : 2;
    return &host->rings.items[cpu_place * rings_per_cpu + kind];
}

/* The period of the event cpu, if each thread has a timer of its own for it. Else 0. */
uint64_t sp_perf_thread_period_ns(const struct sp_perf_options *options);

/* Fills all but the plan and the rings. An error means that perf events are refused, and why. */
SP_MUST_CHECK struct sp_error *sp_perf_host_probe(struct sp_perf_host *host);
/* Finds out whether wake-ups can be recorded. */
void sp_perf_host_probe_tracepoints(struct sp_perf_host *host);
SP_MUST_CHECK struct sp_error *sp_perf_host_map_rings(struct sp_perf_host *host,
                                                      const struct sp_perf_options *options);
void sp_perf_host_free(struct sp_perf_host *host);

/* An event that counts nothing, with the clock and the record layout that all of ours share. */
struct perf_event_attr sp_perf_base_attributes(void);

/* Returns -1 and sets errno on failure. The descriptor is closed at exec. */
int sp_perf_event_open(const struct perf_event_attr *attributes, int target, uint32_t cpu,
                       unsigned long flags);

/* Raises the soft limit on descriptors to the hard one, and that too if it is below `needed` and we
 * may. Returns the limit. */
uint64_t sp_raise_descriptor_limit(uint64_t needed);
