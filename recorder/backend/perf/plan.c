#include "recorder/backend/perf/plan.h"

#include <inttypes.h>

#include "formats/base/clock.h"

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
    SAMPLE_OVERHEAD = 512, /* registers, and call chains of a usual length */
    BUFFERED_MS = 64,      /* how late the recorder may be before a ring overflows */
    FEWEST_SAMPLES = 15,   /* the default copy is lowered until a ring holds this many */
    FEWEST_SAMPLES_OF_A_CHOSEN_SIZE = 3,
    LARGEST_DOUBLED_RING = 8 * MIB,
    SMALLEST_RING = 16 * KIB,
    LARGEST_RING = 64 * MIB,
    SIDEBAND_RING = 256 * KIB,
    SIDEBAND_RING_WITH_SWITCHES = 2 * MIB,
    SWITCH_RING = 256 * KIB,
    SHED_BUFFERED_MS = 1500, /* as long as a turn among 500 threads may take to come */
    SHORTEST_SHED_COPY = 1 * KIB,
    LONGEST_SHED_COPY = 8 * KIB,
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

/* It gets what the sample ring leaves, and at most half of the sideband's place. */
static void plan_switch_ring(const struct sp_ring_request *request, uint64_t room,
                             struct sp_ring_plan *plan)
{
    uint64_t smallest = SP_MAX(SMALLEST_RING, request->page_size);
    uint64_t least_room = smallest + request->page_size;
    if (room - plan->sideband_ring < least_room && plan->sideband_ring >= 4 * smallest)
        plan->sideband_ring /= 2;
    room -= plan->sideband_ring;
    if (room < least_room)
        return;
    plan->switch_ring = SWITCH_RING;
    while (plan->switch_ring + request->page_size > room)
        plan->switch_ring /= 2;
}

/* The recorder wakes with cold caches, so a few large batches cost it less than many small ones.
 * It lets a ring fill halfway if the other half still covers BUFFERED_MS, and doubles a small ring
 * for that where memory is plentiful. */
static void plan_waking(const struct sp_ring_request *request, uint64_t share,
                        struct sp_ring_plan *plan)
{
    uint64_t buffered =
        request->samples_per_second * BUFFERED_MS / 1000 * slot_size(plan->stack_size);
    uint64_t doubled = 2 * plan->sample_ring;
    if (request->may_batch && plan->sample_ring / 2 < buffered && doubled <= LARGEST_DOUBLED_RING &&
        doubled <= share / 2)
        plan->sample_ring = doubled;
    if (request->may_batch && plan->sample_ring / 2 >= buffered)
        plan->wake_bytes = plan->sample_ring / 2;
    else
        plan->wake_bytes = plan->sample_ring / 4;
}

static void plan_shedding(const struct sp_ring_request *request, struct sp_ring_plan *plan)
{
    uint64_t rate = SP_MAX(request->samples_per_second, 1);
    plan->ring_ns = plan->sample_ring / slot_size(plan->stack_size) * SP_NS_PER_SECOND / rate;
    uint64_t slot = plan->sample_ring * 1000 / (rate * SHED_BUFFERED_MS);
    uint32_t size = LONGEST_SHED_COPY;
    while (size > SHORTEST_SHED_COPY && slot_size(size) > slot)
        size /= 2;
    if (size <= plan->stack_size / 4)
        plan->shed_stack_size = size;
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
    uint64_t sideband = request->waits ? SIDEBAND_RING_WITH_SWITCHES : SIDEBAND_RING;
    while (ring > smallest && ring + SP_MAX(smallest, SP_MIN(ring / 16, sideband)) > share)
        ring /= 2;
    while (ring + sideband > share)
        sideband /= 2;

    *plan = (struct sp_ring_plan){
        .sample_ring = ring,
        .sideband_ring = sideband,
        .stack_size = stack_size,
        .ring_is_short = ring * 4 <= wanted,
    };
    uint64_t fewest = request->stack_size ? FEWEST_SAMPLES_OF_A_CHOSEN_SIZE : FEWEST_SAMPLES;
    for (uint32_t lower = 32 * KIB; ring / slot_size(plan->stack_size) < fewest; lower /= 2)
        plan->stack_size = SP_MIN(plan->stack_size, lower);
    plan->stack_is_short = plan->stack_size < stack_size;
    plan_waking(request, share, plan);
    plan_shedding(request, plan);
    if (request->switch_ring)
        plan_switch_ring(request, share - plan->sample_ring, plan);
    uint64_t control_pages = plan->switch_ring ? 3 : 2;
    plan->locked = request->cpus * (plan->sample_ring + plan->sideband_ring + plan->switch_ring +
                                    control_pages * request->page_size);
    return true;
}

uint64_t sp_plan_descriptors(uint64_t cpus, uint64_t targets, uint64_t events)
{
    return cpus * (3 + targets * (events + 1)) + SPARE_DESCRIPTORS;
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
