#include "recorder/agent/heap.h"

#include "recorder/agent/spare_stack.h"

/* A bucket that has overflowed no longer knows its blocks, and all its frees are sent. */
enum {
    BUCKET_SIZE = 8,
    OVERFLOWED = 0x80
};

uint8_t sp_heap_filter[1 << SP_HEAP_BUCKET_BITS];
/* Each holds one entry of every bucket, and all but the first are mapped when a bucket needs them.
 */
static void **columns[BUCKET_SIZE];

static bool is_exact(void)
{
    return sp_agent.settings.heap_interval == 1;
}

static enum sp_when_full when_full(void)
{
    return is_exact() ? SP_WAIT_FOR_READER : SP_WAIT_BRIEFLY;
}

static void add_column(unsigned index)
{
    if (index > 0 && sp_agent.is_memory_tight)
        return;
    /* Of two threads that both come here, one wastes its memory. */
    void **none = NULL, **column = sp_map_memory(0, sizeof(void *) << SP_HEAP_BUCKET_BITS);
    __atomic_compare_exchange_n(&columns[index], &none, column, false, __ATOMIC_RELEASE,
                                __ATOMIC_RELAXED);
}

void sp_heap_reserve(void)
{
    add_column(0);
}

static bool replace_in_bucket(size_t bucket, void *old, void *new)
{
    for (unsigned i = 0; i < BUCKET_SIZE; i++) {
        if (new && !__atomic_load_n(&columns[i], __ATOMIC_RELAXED))
            add_column(i);
        void **column = __atomic_load_n(&columns[i], __ATOMIC_ACQUIRE);
        if (!column)
            return false;
        void **entry = &column[bucket];
        void *expected = old;
        if (__atomic_load_n(entry, __ATOMIC_RELAXED) == old &&
            __atomic_compare_exchange_n(entry, &expected, new, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return true;
    }
    return false;
}

static void remember(void *block)
{
    size_t bucket = sp_heap_bucket(block);
    if (replace_in_bucket(bucket, NULL, block))
        __atomic_fetch_add(&sp_heap_filter[bucket], 1, __ATOMIC_RELAXED);
    else
        __atomic_fetch_or(&sp_heap_filter[bucket], OVERFLOWED, __ATOMIC_RELAXED);
}

static bool forget(void *block)
{
    size_t bucket = sp_heap_bucket(block);
    if (!replace_in_bucket(bucket, block, NULL))
        return __atomic_load_n(&sp_heap_filter[bucket], __ATOMIC_RELAXED) & OVERFLOWED;
    __atomic_fetch_sub(&sp_heap_filter[bucket], 1, __ATOMIC_RELAXED);
    return true;
}

struct block_event {
    enum sp_message_kind kind;
    bool is_sent;
    void *block;
};

static void send_event(void *context)
{
    struct block_event *event = context;
    event->is_sent = sp_send_value(event->kind, (uintptr_t)event->block, NULL, when_full());
}

static bool tell(enum sp_message_kind kind, void *block)
{
    struct block_event event = {.kind = kind, .block = block};
    struct sp_spare_stack *spare = sp_borrow_spare_stack();
    if (spare) {
        sp_call_on_stack(&event, send_event, spare->bytes + sizeof spare->bytes);
        sp_return_spare_stack(spare);
    } else {
        send_event(&event);
    }
    return event.is_sent;
}

bool sp_heap_release(void *block, enum sp_message_kind kind)
{
    return block && forget(block) && sp_agent_is_recording() && tell(kind, block);
}

void sp_heap_settle(void *block, bool is_freed)
{
    if (!is_freed)
        remember(block);
    tell(is_freed ? SP_MESSAGE_RESIZED : SP_MESSAGE_KEPT, block);
}

/* SplitMix64. */
static uint64_t next_random(void)
{
    uint64_t bits = sp_thread.random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* -ln(u), for u uniform in (0, 1). With u = m / 2^k, ln(m) is 2 atanh((m - 1) / (m + 1)). */
static double next_exponential(void)
{
    uint64_t bits = next_random() | 1;
    int zeros = __builtin_clzll(bits);
    double mantissa = (double)(bits << zeros) * 0x1p-64;
    double ratio = (1 - mantissa) / (1 + mantissa), power = ratio, sum = 0;
    for (int odd = 1; odd < 16; odd += 2) {
        sum += power / odd;
        power *= ratio * ratio;
    }
    return zeros * 0.6931471805599453 + 2 * sum;
}

/* The gaps of a Poisson process over the bytes allocated: a block of `size` bytes is sampled with
 * the probability 1 - exp(-size / interval), whatever came before it. */
static uint64_t next_gap(void)
{
    /* Drawn in any case: operator new tells by the generator's state that a block was sampled. */
    double gap = next_exponential() * (double)sp_agent.settings.heap_interval;
    if (is_exact())
        return 0;
    return gap < 0x1p63 ? (uint64_t)gap + 1 : UINT64_MAX;
}

struct allocation {
    void *block;
    size_t size;
    const struct sp_saved_registers *registers;
};

static __attribute__((noinline)) void send_sample(void *context)
{
    const struct allocation *allocation = context;
    struct sp_slot slot;
    struct sp_sample_message *sample =
        sp_begin_sample(&slot, SP_MESSAGE_HEAP_SAMPLE, allocation->registers, NULL, when_full());
    if (!sample)
        return;
    sample->amount = allocation->size;
    sample->address = (uintptr_t)allocation->block;
    remember(allocation->block);
    sp_send(&slot);
}

/* The frames of these two must not change between the reading of the registers and the copy. */
static __attribute__((noinline)) void sample_in_place(void *block, size_t size)
{
    struct sp_saved_registers registers = {0};
    registers.mask = sp_registers_here(registers.values);
    send_sample(&(struct allocation){block, size, &registers});
}

static __attribute__((noinline)) void sample_on(struct sp_spare_stack *spare, void *block,
                                                size_t size)
{
    spare->registers.mask = sp_registers_here(spare->registers.values);
    sp_call_on_stack(&(struct allocation){block, size, &spare->registers}, send_sample,
                     spare->bytes + sizeof spare->bytes);
    sp_return_spare_stack(spare);
}

static void take_sample(void *block, size_t size)
{
    struct sp_spare_stack *spare = sp_borrow_spare_stack();
    if (spare)
        sample_on(spare, block, size);
    else
        sample_in_place(block, size);
}

static __attribute__((noinline)) void count_slowly(void *block, size_t size)
{
    if (!sp_agent_is_recording() || !sp_agent.settings.heap_interval) {
        sp_thread.bytes_to_sample = sp_agent.started ? UINT64_MAX : 0;
        return;
    }
    if (!sp_thread.random) {
        sp_thread.random = sp_agent_clock_ns(CLOCK_MONOTONIC) ^ (uint64_t)sp_thread.tid << 40;
        sp_thread.bytes_to_sample = next_gap();
        if (sp_heap_passes_over(size))
            return;
    }
    sp_thread.bytes_to_sample = next_gap();
    if (!sp_agent_is_paused())
        take_sample(block, size);
}

void *sp_heap_leave(struct sp_heap_call call, void *block, size_t size)
{
    if (call.is_nested)
        return block;
    sp_thread.bytes_to_sample = call.bytes_to_sample;
    sp_thread.in_allocator = false;
    if (block && !sp_heap_passes_over(size))
        count_slowly(block, size);
    return block;
}
