/* The signals that sp-rec gets. No disposition is changed but SIGCHLD's: they are blocked, and read
 * from a descriptor. Each process needs its own, as under gVisor an inherited one reads the
 * parent's signals. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/signalfd.h>

#include "formats/base/error.h"

/* With a command, it takes every signal that could be meant for the command. Call it before any
 * thread starts. */
SP_MUST_CHECK struct sp_error *sp_signals_take(bool has_command, int *fd);

/* False if none is pending. */
bool sp_signal_read(int fd, struct signalfd_siginfo *info);

/* Whether it tells of what this process or its children have done, as a failed write does. */
bool sp_signal_is_own(const struct signalfd_siginfo *info);

/* For a child that passes nothing on: its crashes and its CPU limit act as usual again. */
void sp_signals_release_faults(void);

bool sp_signal_is_pending(int number);

/* Whether it ends the recording. */
bool sp_signal_asks_to_stop(const struct signalfd_siginfo *info);

/* Does what the signal would have done, had it not been blocked. */
void sp_signal_take_default_action(int number);
