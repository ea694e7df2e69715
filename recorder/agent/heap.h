/* Sampling allocations, and remembering which were sampled so that their frees can be told. */
#pragma once

#include "recorder/agent/agent.h"
#include "recorder/agent/heap_hooks.h"

#define SP_HEAP_HOOK SP_EXPORT __attribute__((section(SP_HEAP_HOOK_SECTION)))

enum {
    SP_HEAP_BUCKET_BITS = 16
};

/* Not 0 where a bucket of sampled blocks has any. Small enough to stay in the cache. */
extern uint8_t sp_heap_filter[1 << SP_HEAP_BUCKET_BITS];

static inline size_t sp_heap_bucket(const void *block)
{
    return (uintptr_t)block * 0x9e3779b97f4a7c15 >> (64 - SP_HEAP_BUCKET_BITS);
}

static inline bool sp_heap_may_be_sampled(const void *block)
{
    return SP_UNLIKELY(__atomic_load_n(&sp_heap_filter[sp_heap_bucket(block)], __ATOMIC_RELAXED));
}

/* Counts an allocation, unless it needs the slow path of sp_heap_enter and sp_heap_leave. */
static inline bool sp_heap_passes_over(size_t size)
{
    if (SP_UNLIKELY(size >= sp_thread.bytes_to_sample))
        return false;
    sp_thread.bytes_to_sample -= size;
    return true;
}

/* Around a call to the real allocator, so that the calls it makes to itself are not counted. */
struct sp_heap_call {
    uint64_t bytes_to_sample;
    bool is_nested;
};

static inline struct sp_heap_call sp_heap_enter(void)
{
    struct sp_heap_call call = {sp_thread.bytes_to_sample, sp_thread.in_allocator};
    sp_thread.bytes_to_sample = UINT64_MAX;
    sp_thread.in_allocator = true;
    return call;
}

/* Maps the memory that the first sample will need. */
void sp_heap_reserve(void);

/* Draws in the calls that go to libc's allocator without passing the agent. */
void sp_heap_start(void);

/* Counts `block`, which may be NULL, samples it if it is due, and returns it. */
void *sp_heap_leave(struct sp_heap_call call, void *block, size_t size);

/* Forgets a block that is about to be freed or resized, and sends `kind` if it was sampled. */
bool sp_heap_release(void *block, enum sp_message_kind kind);
/* Tells what became of a block for which SP_MESSAGE_RESIZING was sent. */
void sp_heap_settle(void *block, bool is_freed);
