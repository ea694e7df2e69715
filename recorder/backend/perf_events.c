#include "recorder/backend/perf_events.h"

#include <linux/perf_event.h>
#include <string.h>

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define CACHE_READ(cache, result)                                                                  \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 |           \
                            PERF_COUNT_HW_CACHE_RESULT_##result << 16

const struct sp_event_kind sp_event_kinds[] = {
    {"cpu", "cpu-clock", SOFTWARE(CPU_CLOCK), false},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS), false},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), false},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), false},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), true},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), true},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS), false},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS), false},
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), false},
    {"instructions", NULL, HARDWARE(INSTRUCTIONS), false},
    {"cache-references", NULL, HARDWARE(CACHE_REFERENCES), false},
    {"cache-misses", NULL, HARDWARE(CACHE_MISSES), false},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), false},
    {"branch-misses", NULL, HARDWARE(BRANCH_MISSES), false},
    {"bus-cycles", NULL, HARDWARE(BUS_CYCLES), false},
    {"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), false},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND), false},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND), false},
    {"L1-dcache-loads", NULL, CACHE_READ(L1D, ACCESS), false},
    {"L1-dcache-load-misses", NULL, CACHE_READ(L1D, MISS), false},
    {"L1-icache-load-misses", NULL, CACHE_READ(L1I, MISS), false},
    {"LLC-loads", NULL, CACHE_READ(LL, ACCESS), false},
    {"LLC-load-misses", NULL, CACHE_READ(LL, MISS), false},
    {"dTLB-load-misses", NULL, CACHE_READ(DTLB, MISS), false},
    {"iTLB-load-misses", NULL, CACHE_READ(ITLB, MISS), false},
    {0},
};

const struct sp_event_kind *sp_event_kind_find(const char *name)
{
    if (!strcmp(name, "task-clock")) /* it samples just as cpu-clock does */
        return &sp_event_kinds[0];
    for (const struct sp_event_kind *kind = sp_event_kinds; kind->name; kind++)
        if (!strcmp(name, kind->name) || (kind->alias && !strcmp(name, kind->alias)))
            return kind;
    return NULL;
}
