/* The backends that the options call for, used as one. The first samples CPU time and reports the
 * tasks: perf events, or else the agent. Beside perf events, the agent is a second backend for
 * allocations, regions and pauses, and with --python it samples CPU time in their place. Each
 * function does what backend/backend.h says of the operation of that name, for all of them. */
#pragma once

#include <poll.h>

#include "recorder/backend/backend.h"
#include "recorder/session/options.h"

enum {
    SP_MAX_BACKENDS = 2
};

/* A zeroed one has none. The fields are backends.c's own. */
struct sp_backends {
    struct sp_backend *all[SP_MAX_BACKENDS];
    size_t count;
    bool second_samples_cpu;
};

/* Falls back to the signal backend, with a notice, where the options allow it. */
SP_MUST_CHECK struct sp_error *sp_backends_create(struct sp_backends *backends,
                                                  const struct sp_rec_options *options);
void sp_backends_free(struct sp_backends *backends);

/* Those of the first backend. */
const struct sp_backend_traits *sp_backends_traits(const struct sp_backends *backends);

/* Gives the environment to start the command in. */
SP_MUST_CHECK struct sp_error *sp_backends_follow_command(struct sp_backends *backends, pid_t pid,
                                                          char *const *command,
                                                          char ***environment);
SP_MUST_CHECK struct sp_error *sp_backends_attach(struct sp_backends *backends);
SP_MUST_CHECK struct sp_error *sp_backends_start_sampling(struct sp_backends *backends);
SP_MUST_CHECK struct sp_error *sp_backends_describe(struct sp_backends *backends,
                                                    struct sp_sink *sink);

/* Fills in what to poll for the next round, and returns how many. Lowers `*timeout_ns` to the
 * longest wait that the backends allow. */
size_t sp_backends_watch(const struct sp_backends *backends, struct pollfd fds[SP_MAX_BACKENDS],
                         uint64_t *timeout_ns);

/* Passes a round of every backend to `take`, merged by time. `take` may change a record. */
SP_MUST_CHECK struct sp_error *
sp_backends_read_round(struct sp_backends *backends, uint64_t before_ns, bool last,
                       struct sp_error *(*take)(void *context, struct sp_record *record),
                       void *context);

bool sp_backends_admit(struct sp_backends *backends, struct sp_record *record);
bool sp_backends_has_resumed(struct sp_backends *backends, uint32_t tid);
bool sp_backends_cpu_time(struct sp_backends *backends, uint64_t *total_ns);
void sp_backends_stop(struct sp_backends *backends, uint64_t command_cpu_time_ns);
