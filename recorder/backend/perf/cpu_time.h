/* The CPU time of the targets, as the kernel counts it.
 *
 * Perf events go by the wall clock while a task is on a CPU. In a virtual machine that includes the
 * time for which the host took the CPU away, so the machine's share of such time is deducted. */
#pragma once

#include "recorder/backend/perf/counters.h"

/* Of all CPUs together, in clock ticks. */
struct sp_machine_times {
    uint64_t busy, stolen;
};

struct sp_cpu_clock {
    uint64_t total_ns;
    /* As they were last read. */
    uint64_t running_ns;
    struct sp_machine_times machine;
};

/* Counts from now on. */
void sp_cpu_clock_start(struct sp_cpu_clock *clock, struct sp_counters *counters);

/* Unless `exact`, it reads only some of very many counters. */
uint64_t sp_cpu_clock_read(struct sp_cpu_clock *clock, struct sp_counters *counters, bool exact);
