/* CPU time that may be spent on something, which grows with the time that passes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed, it is ready. */
struct sp_time_budget {
    int64_t left_ns;
    uint64_t updated_ns;
    uint64_t started_ns; /* the thread's CPU time */
};

/* Whether work may start that gets one part in `share` of the time. If so, finish it. */
bool sp_time_budget_start(struct sp_time_budget *budget, unsigned share);
void sp_time_budget_finish(struct sp_time_budget *budget);
