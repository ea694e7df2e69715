#include "recorder/backend/perf/cpu_time.h"

#include "formats/base/clock.h"
#include "recorder/target/proc.h"

static struct sp_machine_times read_machine_times(void)
{
    enum {
        IDLE = 3,
        IOWAIT = 4,
        STEAL = 7
    };
    struct sp_machine_times times = {0};
    char text[256];
    if (!sp_read_small_file("/proc/stat", text, sizeof text))
        return times;
    char *field = text + strlen("cpu");
    for (int column = 0; column < STEAL; column++) {
        uint64_t ticks = strtoull(field, &field, 10);
        if (column != IDLE && column != IOWAIT)
            times.busy += ticks;
    }
    times.stolen = strtoull(field, NULL, 10);
    return times;
}

static uint64_t growth(uint64_t before, uint64_t after)
{
    return after - SP_MIN(before, after);
}

void sp_cpu_clock_start(struct sp_cpu_clock *clock, struct sp_counters *counters)
{
    *clock = (struct sp_cpu_clock){.running_ns = sp_counters_running_ns(counters, true),
                                   .machine = read_machine_times()};
}

uint64_t sp_cpu_clock_read(struct sp_cpu_clock *clock, struct sp_counters *counters, bool exact)
{
    struct sp_machine_times machine = read_machine_times();
    uint64_t busy = growth(clock->machine.busy, machine.busy);
    uint64_t stolen = growth(clock->machine.stolen, machine.stolen);
    clock->machine = machine;

    /* A CPU's own counter runs while it idles too. */
    if (counters->target_kind == SP_TARGET_ALL) {
        clock->total_ns += busy * (SP_NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
        return clock->total_ns;
    }
    uint64_t running_ns = sp_counters_running_ns(counters, exact);
    uint64_t ran_ns = growth(clock->running_ns, running_ns);
    clock->running_ns += ran_ns;
    /* One tick may be no more than rounding. */
    if (stolen > 1)
        ran_ns -= ran_ns / (busy + stolen) * (stolen - 1);
    clock->total_ns += ran_ns;
    return clock->total_ns;
}
