/* Where perf events are forbidden, the library stands in for the agent, in a process that was not
 * launched under it. A thread of its own finds the others in /proc, and gives each a CPU-time
 * timer. The agent's code then copies the samples into the channel. */
#pragma once

#include "formats/base/error.h"

struct sp_thread_timers;

/* Returns once every thread has its timer. */
SP_MUST_CHECK struct sp_error *sp_thread_timers_start(int channel_id,
                                                      struct sp_thread_timers **timers);

/* Leaves nothing of them behind. `timers` may be NULL. */
void sp_thread_timers_stop(struct sp_thread_timers *timers);
