#include "formats/channel/reader.h"

#include "formats/base/clock.h"

static size_t least_size(uint32_t kind)
{
    switch (kind) {
    case SP_MESSAGE_PROGRAM:
    case SP_MESSAGE_FORK:
    case SP_MESSAGE_THREAD:
    case SP_MESSAGE_THREAD_EXIT:
    case SP_MESSAGE_EXIT:
        return sizeof(struct sp_task_message);
    case SP_MESSAGE_EXEC:
    case SP_MESSAGE_EXEC_FAILED:
        return sizeof(struct sp_exec_message);
    case SP_MESSAGE_VFORK:
    case SP_MESSAGE_REAPED:
        return sizeof(struct sp_child_message);
    case SP_MESSAGE_CPU_SAMPLE:
    case SP_MESSAGE_HEAP_SAMPLE:
        return sizeof(struct sp_sample_message);
    case SP_MESSAGE_PYTHON_CODE:
        return sizeof(struct sp_python_code_message);
    default:
        return sizeof(struct sp_value_message);
    }
}

static bool is_task_id(uint32_t id)
{
    enum {
        KERNEL_PID_LIMIT = 1 << 22
    };
    return id > 0 && id <= KERNEL_PID_LIMIT;
}

static bool is_well_formed(const struct sp_message *header, size_t slot_size)
{
    return header->kind > 0 && header->kind < SP_MESSAGE_KIND_COUNT &&
           header->size >= least_size(header->kind) && header->size <= slot_size &&
           is_task_id(header->pid) && is_task_id(header->tid);
}

static struct sp_error *copy_in(struct sp_inbox *inbox, const struct sp_message *header,
                                const void *whole)
{
    struct sp_message *copy = sp_arena_copy(&inbox->arena, whole, header->size);
    SP_TRY_ALLOC(copy);
    *copy = *header;
    return sp_vector_push(&inbox->messages, copy);
}

static struct sp_error *drain_pool(const struct sp_channel_pool *pool, struct sp_inbox *inbox)
{
    for (size_t i = 0; i < pool->count; i++) {
        if (__atomic_load_n(&pool->states[i], __ATOMIC_ACQUIRE) != SP_SLOT_READY)
            continue;
        const uint8_t *slot = pool->slots + i * pool->slot_size;
        struct sp_message header = *(const volatile struct sp_message *)slot;
        if (is_well_formed(&header, pool->slot_size))
            SP_TRY(copy_in(inbox, &header, slot));
        else
            inbox->malformed++;
        __atomic_store_n(&pool->states[i], SP_SLOT_FREE, __ATOMIC_RELEASE);
    }
    return NULL;
}

struct sp_error *sp_channel_drain(const struct sp_channel *channel, struct sp_inbox *inbox)
{
    size_t first = inbox->messages.count;
    for (unsigned pool = 0; pool < SP_POOL_COUNT; pool++)
        SP_TRY(drain_pool(&channel->pools[pool], inbox));
    /* A message from the future would stay in the inbox for ever. */
    uint64_t now = sp_clock_ns(CLOCK_MONOTONIC);
    for (size_t i = first; i < inbox->messages.count; i++)
        inbox->messages.items[i]->time_ns = SP_MIN(inbox->messages.items[i]->time_ns, now);
    return NULL;
}

void sp_channel_reclaim(const struct sp_channel *channel, bool (*is_alive)(uint32_t tid))
{
    for (const struct sp_channel_pool *pool = channel->pools; pool < channel->pools + SP_POOL_COUNT;
         pool++)
        for (size_t i = 0; i < pool->count; i++) {
            uint32_t state = __atomic_load_n(&pool->states[i], __ATOMIC_RELAXED);
            if (state > SP_SLOT_CLAIMED && !is_alive(state - SP_SLOT_CLAIMED))
                __atomic_compare_exchange_n(&pool->states[i], &state, SP_SLOT_FREE, false,
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED);
        }
}

struct sp_error *sp_inbox_add(struct sp_inbox *inbox, size_t size, struct sp_message **message)
{
    SP_TRY_ALLOC(*message = sp_arena_allocate(&inbox->arena, size + 1));
    (*message)->size = size;
    return sp_vector_push(&inbox->messages, *message);
}

static int compare_messages(const void *left, const void *right)
{
    const struct sp_message *a = *(struct sp_message *const *)left;
    const struct sp_message *b = *(struct sp_message *const *)right;
    return a->time_ns != b->time_ns ? SP_COMPARE(a->time_ns, b->time_ns)
                                    : SP_COMPARE(a->sequence, b->sequence);
}

void sp_inbox_sort(struct sp_inbox *inbox)
{
    sp_vector_sort(&inbox->messages, compare_messages);
}

struct sp_error *sp_inbox_discard(struct sp_inbox *inbox, size_t count)
{
    struct sp_arena old = inbox->arena;
    struct sp_error *error = NULL;
    size_t total = inbox->messages.count;
    inbox->arena = (struct sp_arena){0};
    inbox->messages.count = 0;
    for (size_t i = count; i < total && !error; i++)
        error = copy_in(inbox, inbox->messages.items[i], inbox->messages.items[i]);
    sp_arena_free(&old);
    return error;
}

void sp_inbox_free(struct sp_inbox *inbox)
{
    sp_vector_free(&inbox->messages);
    sp_arena_free(&inbox->arena);
}
