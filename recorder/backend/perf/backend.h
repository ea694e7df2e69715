/* The perf backend's insides, shared by its set-up and its reader. */
#pragma once

#include "recorder/backend/perf/attach.h"
#include "recorder/backend/perf/coverage.h"
#include "recorder/backend/perf/cpu_time.h"
#include "recorder/backend/perf/shedding.h"
#include "recorder/backend/perf/switch_cost.h"

struct sp_perf_backend {
    struct sp_backend backend;
    struct sp_perf_options options;
    struct sp_perf_host host;
    struct sp_counters counters;
    struct sp_attachment attachment; /* with SP_TARGET_PIDS */
    int sideband_fd;                 /* an epoll of the sideband rings, inside backend.wake_fd */
    bool is_polling_sideband, is_stopped;
    struct sp_cpu_clock cpu_clock;
    struct sp_coverage coverage; /* its period is 0 unless each thread has its own timer */
    struct sp_switch_meter switch_meter;
    struct sp_shedding shedding;

    /* The round. `heap` has the rings with a record in it, the oldest record first. */
    struct sp_ring **heap;
    size_t heap_count;
    uint64_t before_ns, started_ns;
    bool is_last, saw_sideband;
    bool holds_record; /* `record` is from the oldest ring, which still has it */
    bool owes_record;  /* it has yet to be passed on */
    bool has_advanced;
    uint64_t reported_losses;
    struct sp_record record, unsampled;
    uint64_t scratch[SP_RING_LARGEST_RECORD / sizeof(uint64_t)];
};

static inline struct sp_perf_backend *sp_perf_backend_of(struct sp_backend *backend)
{
    return SP_CONTAINER_OF(backend, struct sp_perf_backend, backend);
}

/* The operations of struct sp_backend that read the rings. */
struct sp_error *sp_perf_begin_round(struct sp_backend *backend, uint64_t before_ns, bool last);
struct sp_error *sp_perf_next(struct sp_backend *backend, struct sp_record **record);
