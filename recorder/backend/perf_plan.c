#include "recorder/backend/perf_plan.h"

#include <inttypes.h>

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
    SAMPLE_OVERHEAD = 512, /* registers, and call chains of a usual length */
    BUFFERED_MS = 64,      /* how late the recorder may be before a ring overflows */
    FEWEST_SAMPLES = 15,   /* the default copy is lowered until a ring holds this many */
    FEWEST_SAMPLES_OF_A_CHOSEN_SIZE = 3,
    SMALLEST_RING = 16 * KIB,
    LARGEST_RING = 64 * MIB,
    SIDEBAND_RING = 256 * KIB,
    SIDEBAND_RING_WITH_SWITCHES = 2 * MIB,
    SPARE_DESCRIPTORS = 32,
    MOST_CPUS = 1 << 16,
};

/* The kernel sets aside the whole size for every sample, however little it copies. */
static uint64_t slot_size(uint32_t stack_size)
{
    return SP_MIN(stack_size + SAMPLE_OVERHEAD, SP_LARGEST_STACK_COPY);
}

static uint64_t wanted_ring(const struct sp_ring_request *request, uint32_t stack_size)
{
    uint64_t samples = SP_MAX(request->samples_per_second * BUFFERED_MS / 1000, 2 * FEWEST_SAMPLES);
    uint64_t ring = SP_MAX(256 * KIB, request->page_size);
    while (ring < samples * slot_size(stack_size) && ring < LARGEST_RING)
        ring *= 2;
    return ring;
}

bool sp_plan_rings(const struct sp_ring_request *request, struct sp_ring_plan *plan)
{
    uint64_t smallest = SP_MAX(SMALLEST_RING, request->page_size);
    uint64_t share = request->budget / request->cpus;
    if (share < 2 * (smallest + request->page_size))
        return false;
    share -= 2 * request->page_size;

    uint32_t stack_size = request->stack_size ? request->stack_size : SP_LARGEST_STACK_COPY;
    uint64_t wanted = wanted_ring(request, stack_size), ring = wanted;
    uint64_t sideband = request->switches ? SIDEBAND_RING_WITH_SWITCHES : SIDEBAND_RING;
    while (ring > smallest && ring + SP_MAX(smallest, SP_MIN(ring / 16, sideband)) > share)
        ring /= 2;
    while (ring + sideband > share)
        sideband /= 2;

    *plan = (struct sp_ring_plan){
        .sample_ring = ring,
        .sideband_ring = sideband,
        .locked = (ring + sideband + 2 * request->page_size) * request->cpus,
        .stack_size = stack_size,
        .ring_is_short = ring * 4 <= wanted,
    };
    uint64_t fewest = request->stack_size ? FEWEST_SAMPLES_OF_A_CHOSEN_SIZE : FEWEST_SAMPLES;
    for (uint32_t lower = 32 * KIB; ring / slot_size(plan->stack_size) < fewest; lower /= 2)
        plan->stack_size = SP_MIN(plan->stack_size, lower);
    plan->stack_is_short = plan->stack_size < stack_size;
    return true;
}

uint64_t sp_plan_descriptors(uint64_t cpus, uint64_t targets, uint64_t events)
{
    return cpus * (2 + targets * (events + 1)) + SPARE_DESCRIPTORS;
}

struct sp_error *sp_check_descriptors(uint64_t cpus, uint64_t targets, uint64_t events,
                                      uint64_t limit)
{
    uint64_t needed = sp_plan_descriptors(cpus, targets, events);
    if (needed <= limit)
        return NULL;
    return sp_error_new("recording %" PRIu64 " thread%s on %" PRIu64 " CPUs needs %" PRIu64
                        " descriptors, and the hard limit is %" PRIu64 "; raise `ulimit -Hn`%s",
                        targets, targets == 1 ? "" : "s", cpus, needed, limit,
                        targets == 1 ? "" : ", or record with --cgroup, which needs few");
}

struct sp_error *sp_parse_cpu_list(const char *text, struct sp_cpus *cpus)
{
    for (char *end;; text = end + 1) {
        unsigned long first = strtoul(text, &end, 10);
        if (end == text)
            return NULL;
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < MOST_CPUS; cpu++)
            SP_TRY(sp_vector_push(cpus, (uint32_t)cpu));
        if (*end != ',')
            return NULL;
    }
}
