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
    bool regions, paused, python;
    bool is_linked; /* the program has spoolprof/record.h's library, and needs no agent loaded */
    /* Where perf events were refused, what would permit them. Else "". */
    char perf_remedy[240];
};

SP_MUST_CHECK struct sp_error *sp_agent_backend_create(const struct sp_agent_options *options,
                                                       struct sp_backend **backend);
