/* Owns the channel's shared memory, and turns its doorbell into a descriptor. */
#pragma once

#include "formats/base/error.h"
#include "formats/channel/layout.h"

#include <pthread.h>

struct sp_agent_link {
    struct sp_channel channel, wide_channel;
    int segment_id, wake_fd;
    uint64_t cookie;
    pthread_t listener;
    bool is_listening, must_stop;
    struct robust_list_head robust_list;
    struct robust_list robust_entry;
};

/* Fills in what the settings say of the system and the channel. `link` must not move, and must be
 * closed even after a failure. */
SP_MUST_CHECK struct sp_error *sp_agent_link_open(struct sp_agent_link *link,
                                                  struct sp_channel_settings settings);

/* To be called before and after a drain. The latter wakes the agents that wait for room. */
void sp_agent_link_begin_drain(struct sp_agent_link *link);
void sp_agent_link_end_drain(struct sp_agent_link *link);

/* Tells every agent that nobody listens any more, as sp-rec's death would. */
void sp_agent_link_hang_up(struct sp_agent_link *link);
void sp_agent_link_close(struct sp_agent_link *link);
