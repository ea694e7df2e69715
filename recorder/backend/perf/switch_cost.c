#include "recorder/backend/perf/switch_cost.h"

#include "formats/base/clock.h"

#define SHORTEST_INTERVAL_NS (20 * SP_NS_PER_MS)
#define INTERVAL_NS_PER_THREAD 200000
/* Anything more is some other time that the switches do not show. */
#define HIGHEST_COST_NS 20000

enum {
    FEWEST_SWITCHES = 300
};

void sp_switch_meter_begin(struct sp_switch_meter *meter, struct sp_counters *counters,
                           const struct sp_coverage *coverage, uint64_t time_ns)
{
    meter->reading_ns = 0;
    if (time_ns < meter->next_ns || coverage->switches_in - meter->switches_in < FEWEST_SWITCHES)
        return;
    /* A reading visits every thread's counter on every CPU. */
    uint64_t visits = SP_MAX(counters->open.count, coverage->accounts.count * coverage->cpus.count);
    meter->next_ns = time_ns + SP_MAX(SHORTEST_INTERVAL_NS, visits * INTERVAL_NS_PER_THREAD);
    meter->reading_ns = sp_counters_running_ns(counters, true);
}

bool sp_switch_meter_end(struct sp_switch_meter *meter, struct sp_coverage *coverage)
{
    if (!meter->reading_ns)
        return false;
    int64_t counted_ns = (int64_t)(meter->reading_ns - meter->counted_ns);
    int64_t shown_ns = (int64_t)(coverage->between_switches_ns - meter->between_switches_ns);
    int64_t cost_ns =
        (counted_ns - shown_ns) / (int64_t)(coverage->switches_in - meter->switches_in);
    bool is_sound = meter->losses == coverage->losses && cost_ns <= HIGHEST_COST_NS;
    *meter = (struct sp_switch_meter){.counted_ns = meter->reading_ns,
                                      .between_switches_ns = coverage->between_switches_ns,
                                      .switches_in = coverage->switches_in,
                                      .losses = coverage->losses,
                                      .next_ns = meter->next_ns};
    if (is_sound)
        coverage->switch_cost_ns = (uint64_t)SP_MAX(cost_ns, 0);
    return is_sound;
}
