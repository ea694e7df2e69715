/* Why a thread was blocked. The values are stored, and schema/views.sql has their names too. */
#pragma once

enum sp_wait_reason {
    SP_WAIT_UNKNOWN, /* the wait has no stack, or the kernel's frames have no names */
    SP_WAIT_OTHER,
    SP_WAIT_LOCK, /* any futex, so also a condition variable; a System V semaphore */
    SP_WAIT_SLEEP,
    SP_WAIT_DISK,
    SP_WAIT_NETWORK,
    SP_WAIT_PIPE,
    SP_WAIT_POLL,
    SP_WAIT_CHILD,
    SP_WAIT_SIGNAL,
    SP_WAIT_TERMINAL,
    SP_WAIT_IO, /* on a descriptor of another or an unknown kind */
    SP_WAIT_MEMORY,
    SP_WAIT_STOPPED,
    SP_WAIT_FILE_LOCK,
    SP_WAIT_REASON_COUNT,
};

static inline const char *sp_wait_reason_name(enum sp_wait_reason reason)
{
    static const char *const names[SP_WAIT_REASON_COUNT] = {
        "unknown", "other",  "lock",     "sleep", "disk",   "network", "pipe",     "poll",
        "child",   "signal", "terminal", "io",    "memory", "stopped", "file_lock"};
    return names[reason];
}
