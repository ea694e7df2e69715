/* The backend that samples with perf_event_open. */
#pragma once

#include "recorder/backend/backend.h"
#include "recorder/backend/perf/events.h"
#include "recorder/target/target.h"

/* An event's ID is its place in `events`. The next two are those of the stacks of waits and of
 * wakers. */
struct sp_perf_options {
    const struct sp_target *target; /* it must outlive the backend, as must the events */
    const struct sp_event_choice *events;
    uint32_t event_count;
    uint32_t stack_size; /* 0 for the largest that the rings have room for */
    bool off_cpu;
    /* The session reads Python's frames as the records come, so they must come at once. It also
     * makes the stacks of Python's waits, where the kernel gives none. */
    bool python;
    uint32_t wait_period; /* one wait in this many gets a stack; wakers get one only with 1 */
};

/* Maps the rings. `*refused` tells whether an error means that we get no perf events at all. */
SP_MUST_CHECK struct sp_error *sp_perf_backend_create(const struct sp_perf_options *options,
                                                      struct sp_backend **backend, bool *refused);
