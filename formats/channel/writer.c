#include "formats/channel/writer.h"

/* Slots are used in turn, so a run of busy ones means that the pool is full. */
enum {
    MOST_PROBES = 8
};

static bool claim_in_pool(const struct sp_channel *channel, enum sp_pool which, uint32_t tid,
                          struct sp_slot *slot)
{
    const struct sp_channel_pool *pool = &channel->pools[which];
    for (unsigned probe = 0; probe < MOST_PROBES && probe < pool->count; probe++) {
        uint32_t turn = __atomic_fetch_add(&channel->header->cursors[which], 1, __ATOMIC_RELAXED);
        uint32_t index = turn % pool->count, expected = SP_SLOT_FREE;
        slot->wants_drain |= (index + 1) % (pool->count / 4 + 1) == 0;
        if (__atomic_compare_exchange_n(&pool->states[index], &expected, SP_SLOT_CLAIMED + tid,
                                        false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            slot->message = pool->slots + (size_t)index * pool->slot_size;
            slot->state = &pool->states[index];
            return true;
        }
    }
    slot->wants_drain = true;
    return false;
}

bool sp_channel_claim(const struct sp_channel *channel, enum sp_pool first_pool, size_t size,
                      uint32_t tid, struct sp_slot *slot)
{
    slot->wants_drain = false;
    /* The smallest messages would waste the slots that samples need. */
    bool is_small = first_pool == SP_POOL_SMALL && size <= channel->pools[SP_POOL_SMALL].slot_size;
    enum sp_pool last_pool = is_small ? SP_POOL_SMALL : SP_POOL_LARGEST;
    for (enum sp_pool pool = first_pool; pool <= last_pool; pool++)
        if (size <= channel->pools[pool].slot_size && claim_in_pool(channel, pool, tid, slot))
            return true;
    return false;
}

void sp_channel_commit(const struct sp_channel *channel, const struct sp_slot *slot)
{
    struct sp_message *message = slot->message;
    message->sequence = __atomic_fetch_add(&channel->header->sequence, 1, __ATOMIC_RELAXED);
    __atomic_store_n(slot->state, SP_SLOT_READY, __ATOMIC_RELEASE);
}
