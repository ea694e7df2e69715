/* A thread's timer starts before the kernel reports that the thread has a CPU, and stops after it
 * reports that the thread leaves. So a microsecond or so of each wait is CPU time. At a hundred
 * thousand switches a second that is a tenth of all, and it must not be counted twice.
 *
 * It is measured as what the kernel's count has beyond the time between the switches. */
#pragma once

#include "recorder/backend/perf/counters.h"
#include "recorder/backend/perf/coverage.h"

/* Zeroed, it has measured nothing. */
struct sp_switch_meter {
    uint64_t counted_ns, between_switches_ns, switches_in, losses; /* at the last measurement */
    uint64_t next_ns;
    uint64_t reading_ns; /* taken at the start of this round, or 0 */
};

/* At the start of a round, as the count must be of the moment up to which records are read. */
void sp_switch_meter_begin(struct sp_switch_meter *meter, struct sp_counters *counters,
                           const struct sp_coverage *coverage, uint64_t time_ns);

/* At its end. Returns whether `coverage->switch_cost_ns` has been measured anew. */
bool sp_switch_meter_end(struct sp_switch_meter *meter, struct sp_coverage *coverage);
