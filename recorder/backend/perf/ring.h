/* One of the kernel's ring buffers, read in place. Its records must have the sample type
 * SP_RING_SAMPLE_TYPE, and sample_id_all. */
#pragma once

#include <linux/perf_event.h>

#include "formats/base/buffer.h"

#define SP_RING_SAMPLE_TYPE                                                                        \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

enum {
    SP_RING_LARGEST_RECORD = 1 << 16
};

/* In the order in which records of one moment are read: a wait's sample precedes its switch. */
enum sp_ring_kind {
    SP_RING_SAMPLES,
    SP_RING_SIDEBAND, /* mappings and tasks */
    SP_RING_SWITCHES,
};

struct sp_ring {
    int fd;
    uint32_t cpu;
    size_t cpu_place; /* among the CPUs that are recorded */
    enum sp_ring_kind kind;
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    uint64_t size;
    uint64_t head, tail;

    /* The oldest record, after sp_ring_peek. Type 0 is no record, but the point at which a ring
     * other than that of the samples was so full that records may be missing. */
    struct perf_event_header header;
    uint64_t time_ns, event_id;

    uint64_t first_full_at, last_full_at; /* such points that lie ahead, or 0 */
    /* Of a sample ring: the last such point, and whether there was one. The reader clears that. */
    uint64_t overflow_at;
    bool was_full;

    /* For the reader's use. */
    uint64_t previous_ns, throttled_ns;
};

/* Lets sp_ring_peek see what has been written by now. */
void sp_ring_refresh(struct sp_ring *ring);

/* False if the ring is empty. */
bool sp_ring_peek(struct sp_ring *ring);

/* The oldest record. One that wraps is copied to `scratch`, of SP_RING_LARGEST_RECORD bytes. */
struct sp_bytes sp_ring_record(const struct sp_ring *ring, void *scratch);

/* Whether it holds a record of the thread's getting a CPU, or may have lost one. */
bool sp_ring_may_hold_switch_in(const struct sp_ring *ring, uint32_t tid);

/* Gives the oldest record's room back to the kernel. */
void sp_ring_release(struct sp_ring *ring);
