/* The agent's end of the channel. It is async-signal-safe, takes no lock and calls nothing. */
#pragma once

#include "formats/channel/layout.h"

struct sp_slot {
    void *message;
    uint32_t *state;
    bool wants_drain; /* its pool is filling up */
};

/* Claims a slot of at least `size` bytes, in `first_pool` or a later one. `tid` may be 0. */
bool sp_channel_claim(const struct sp_channel *channel, enum sp_pool first_pool, size_t size,
                      uint32_t tid, struct sp_slot *slot);

/* Hands the message to the reader. All of its header but the sequence number must be filled in. */
void sp_channel_commit(const struct sp_channel *channel, const struct sp_slot *slot);
