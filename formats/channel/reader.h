/* sp-rec's end of the channel. The memory may hold anything, and may change while it is read, so a
 * message is copied out before it is checked. Any buffer will do in place of shared memory. */
#pragma once

#include "formats/base/arena.h"
#include "formats/base/buffer.h"
#include "formats/base/vector.h"
#include "formats/channel/layout.h"

/* Private copies of messages. Each is of a known kind, is as large as its kind's struct, and is
 * followed by a NUL. A zeroed inbox is empty. */
struct sp_inbox {
    SP_VECTOR(struct sp_message *) messages;
    struct sp_arena arena;
    uint64_t malformed; /* how many were refused */
};

/* Moves every ready message to the inbox. None is given a time later than the clock's. */
SP_MUST_CHECK struct sp_error *sp_channel_drain(const struct sp_channel *channel,
                                                struct sp_inbox *inbox);

/* Frees the slots of writers that died halfway through a message. */
void sp_channel_reclaim(const struct sp_channel *channel, bool (*is_alive)(uint32_t tid));

/* Adds a zeroed message of `size` bytes, for the caller to fill in. */
SP_MUST_CHECK struct sp_error *sp_inbox_add(struct sp_inbox *inbox, size_t size,
                                            struct sp_message **message);
void sp_inbox_sort(struct sp_inbox *inbox);
/* Forgets the first `count` messages. The others move. */
SP_MUST_CHECK struct sp_error *sp_inbox_discard(struct sp_inbox *inbox, size_t count);
void sp_inbox_free(struct sp_inbox *inbox);
