/* The signal that the library's timers send, and its handler, which samples as the agent does.
 *
 * The agent keeps its signal unblocked by standing in for pthread_sigmask. Nobody can do that for a
 * thread that is running already, and many workers block every signal. So this is the signal with
 * which glibc carries out setuid: no program can block, handle or wait for it. glibc's own uses are
 * passed on, and its handler ignores one of ours that comes late. */
#pragma once

#include <stdbool.h>

#include "formats/base/error.h"

enum {
    SP_UNBLOCKABLE_SIGNAL = 33
};

/* The channel is attached, and the process has started a thread, which has glibc install its own
 * handler. */
SP_MUST_CHECK struct sp_error *sp_handler_install(void);

/* Returns whether no thread is in it any more. */
bool sp_handler_remove(void);
