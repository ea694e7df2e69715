#include "recorder/backend/perf/ring.h"

#include <limits.h>

enum {
    LARGEST_SIDEBAND_RECORD = PATH_MAX + 256,
    LARGEST_SWITCH_RECORD = 128, /* with the LOST record that may precede it */
    SAMPLE_ID_OFFSET = 8,
    SAMPLE_TIME_OFFSET = 32,
    TRAILER_TID_FROM_END = 20,
    TRAILER_TIME_FROM_END = 16,
    TRAILER_ID_FROM_END = 8,
};

static uint64_t load_head(const struct sp_ring *ring)
{
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/* The kernel reports a loss only with the next record that fits, which may never come. Until then
 * samples would be named from stale mappings, so a ring that was nearly full counts as a loss. */
static void check_fullness(struct sp_ring *ring, uint64_t head, uint64_t tail)
{
    uint64_t room = ring->size - (head - tail);
    if (ring->kind == SP_RING_SAMPLES) {
        if (room < SP_MIN(SP_RING_LARGEST_RECORD, ring->size / 2)) {
            ring->was_full = true;
            ring->overflow_at = head;
        }
        return;
    }
    if (room >= (ring->kind == SP_RING_SIDEBAND ? LARGEST_SIDEBAND_RECORD : LARGEST_SWITCH_RECORD))
        return;
    if (!ring->first_full_at)
        ring->first_full_at = head;
    ring->last_full_at = head;
}

void sp_ring_refresh(struct sp_ring *ring)
{
    ring->head = load_head(ring);
    check_fullness(ring, ring->head, ring->tail);
}

/* Records are aligned, so a word never wraps. */
static const void *word_at(const struct sp_ring *ring, uint64_t offset)
{
    return ring->data + ((ring->tail + offset) & (ring->size - 1));
}

bool sp_ring_peek(struct sp_ring *ring)
{
    if (ring->first_full_at && ring->tail >= ring->first_full_at) {
        ring->header = (struct perf_event_header){0};
        return true;
    }
    if (ring->tail >= ring->head)
        return false;
    memcpy(&ring->header, word_at(ring, 0), sizeof ring->header);
    uint64_t size = ring->header.size;
    bool is_sample = ring->header.type == PERF_RECORD_SAMPLE;
    memcpy(&ring->time_ns,
           word_at(ring, is_sample ? SAMPLE_TIME_OFFSET : size - TRAILER_TIME_FROM_END),
           sizeof ring->time_ns);
    memcpy(&ring->event_id,
           word_at(ring, is_sample ? SAMPLE_ID_OFFSET : size - TRAILER_ID_FROM_END),
           sizeof ring->event_id);
    return true;
}

struct sp_bytes sp_ring_record(const struct sp_ring *ring, void *scratch)
{
    size_t start = ring->tail & (ring->size - 1), size = ring->header.size;
    if (start + size <= ring->size)
        return (struct sp_bytes){ring->data + start, size};
    size_t first_part = ring->size - start;
    memcpy(scratch, ring->data + start, first_part);
    memcpy((uint8_t *)scratch + first_part, ring->data, size - first_part);
    return (struct sp_bytes){scratch, size};
}

bool sp_ring_may_hold_switch_in(const struct sp_ring *ring, uint32_t tid)
{
    uint64_t size = load_head(ring) - ring->tail;
    if (ring->first_full_at || ring->size - size < LARGEST_SIDEBAND_RECORD)
        return true;
    for (uint64_t offset = 0; offset < size;) {
        const struct perf_event_header *header = word_at(ring, offset);
        offset += header->size;
        if (header->type == PERF_RECORD_SWITCH && !(header->misc & PERF_RECORD_MISC_SWITCH_OUT) &&
            *(const uint32_t *)word_at(ring, offset - TRAILER_TID_FROM_END) == tid)
            return true;
    }
    return false;
}

void sp_ring_release(struct sp_ring *ring)
{
    if (!ring->header.type) {
        ring->first_full_at = ring->last_full_at > ring->tail ? ring->last_full_at : 0;
        return;
    }
    uint64_t old_tail = ring->tail;
    ring->tail += ring->header.size;
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    check_fullness(ring, load_head(ring), old_tail);
}
