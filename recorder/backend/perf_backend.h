/* The perf backend's insides, shared by its set-up and its reader. */
#pragma once

#include "recorder/backend/perf_attach.h"

struct sp_perf_backend {
    struct sp_backend backend;
    struct sp_perf_options options;
    struct sp_perf_host host;
    struct sp_counters counters;
    struct sp_attachment attachment; /* with SP_TARGET_PIDS */
    int sideband_fd;                 /* an epoll of the sideband rings, inside backend.wake_fd */
    bool is_polling_sideband, is_stopped;
    uint64_t cpu_time_at_start_ns;

    /* The round. `heap` has the rings with a record in it, the oldest record first. */
    struct sp_ring **heap;
    size_t heap_count;
    uint64_t before_ns, started_ns;
    bool is_last, holds_record, saw_sideband;
    uint64_t reported_losses;
    struct sp_record record;
    uint64_t scratch[SP_RING_LARGEST_RECORD / sizeof(uint64_t)];
};

static inline struct sp_perf_backend *sp_perf_backend_of(struct sp_backend *backend)
{
    return SP_CONTAINER_OF(backend, struct sp_perf_backend, backend);
}

/* The operations of struct sp_backend that read the rings. */
struct sp_error *sp_perf_begin_round(struct sp_backend *backend, uint64_t before_ns, bool last);
struct sp_error *sp_perf_next(struct sp_backend *backend, struct sp_record **record);
