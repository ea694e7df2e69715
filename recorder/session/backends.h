/* The backends that the options call for, read as one. */
#pragma once

#include "recorder/backend/backend.h"
#include "recorder/session/options.h"

enum {
    SP_MAX_BACKENDS = 2
};

/* A zeroed one has none. */
struct sp_backends {
    struct sp_backend *perf, *agent; /* either may be NULL */
    struct sp_backend *all[SP_MAX_BACKENDS];
    size_t count;
    uint32_t stack_size;
    uint32_t wait_event; /* the ID of the event that gives the stacks of waits */
};

/* Falls back to the signal backend, with a notice, where the options allow it. */
SP_MUST_CHECK struct sp_error *sp_backends_create(struct sp_backends *backends,
                                                  const struct sp_rec_options *options);
void sp_backends_free(struct sp_backends *backends);

/* The environment to start the command in. */
SP_MUST_CHECK struct sp_error *sp_backends_environment(struct sp_backends *backends,
                                                       char *const *command, char ***environment);

/* Passes a round of every backend to `take`, merged by time. `take` may change a record. */
SP_MUST_CHECK struct sp_error *
sp_backends_read_round(struct sp_backends *backends, uint64_t before_ns, bool last,
                       struct sp_error *(*take)(void *context, struct sp_record *record),
                       void *context);

/* False if no backend counts it. */
bool sp_backends_cpu_time(struct sp_backends *backends, uint64_t *total_ns);
