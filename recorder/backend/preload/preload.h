/* The backend that reads the preloaded agent's channel. */
#pragma once

#include "recorder/backend/backend.h"

struct sp_agent_options {
    /* Not 0 where the agent stands in for perf events: it then samples CPU time, and reports
     * processes, threads and mappings too. */
    uint64_t timer_period_ns;
    uint64_t tick_ns;       /* the kernel's; the backend finds it out */
    uint64_t heap_interval; /* mean bytes between heap samples; 0 for none */
    uint32_t stack_size;
    uint32_t cpu_event, heap_event; /* the IDs that its EVENT records get */
    bool regions, paused;
    /* Where perf events were refused, what would permit them. Else "". */
    char perf_remedy[240];
};

SP_MUST_CHECK struct sp_error *sp_agent_backend_create(const struct sp_agent_options *options,
                                                       struct sp_backend **backend);

/* The environment that loads the agent into `command`, owned by the backend. */
SP_MUST_CHECK struct sp_error *sp_agent_environment(struct sp_backend *backend,
                                                    char *const *command, char ***environment);

/* Before the last round: what wait4 told of the command, or 0 if it is still running. */
void sp_agent_reap_command(struct sp_backend *backend, uint64_t cpu_time_ns);

/* Sees every merged record of every backend first. It marks the agent's own mapping, and returns
 * false for a record to leave out, such as a sample taken while the program has paused. It cuts
 * the paused part from unsampled time. */
bool sp_agent_admit(struct sp_backend *backend, struct sp_record *record);
