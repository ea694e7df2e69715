/* The command. The supervisor forks it and reaps it. In between it is held at a gate, a socket,
 * until the recording's process has opened its events and sends it the environment to run in. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "formats/base/error.h"

enum {
    SP_EXIT_OWN_FAILURE = 125,
    SP_EXIT_CANNOT_RUN = 126,
    SP_EXIT_NOT_FOUND = 127,
};

/* What the supervisor changes for itself, as it was given: the command gets it back. */
struct sp_inheritance {
    sigset_t blocked_signals;
    struct sigaction child_action;
};

void sp_inheritance_save(struct sp_inheritance *inheritance);

struct sp_command_end {
    int exit_status;      /* as a shell reports it */
    uint64_t cpu_time_ns; /* user and system, with the descendants that were waited for */
};

/* The command as the recording's process sees it. A zeroed one stands for no command. */
struct sp_child {
    pid_t pid;
    bool is_held, is_running;
    int gate_fd;
    /* The supervisor sends an errno, or 0 once it is ready, and later the sp_command_end. */
    int supervisor_fd;
    struct sp_command_end end;
};

/* For the supervisor. */

/* Fills all but `supervisor_fd`. If the gate only closes, the command never runs. */
SP_MUST_CHECK struct sp_error *sp_command_fork(char *const *command,
                                               const struct sp_inheritance *inheritance,
                                               struct sp_child *child);

/* False while the command runs. */
bool sp_command_reap(pid_t pid, struct sp_command_end *end);

/* For the recording's process. */

/* Returns once the exec is done. After an error the child exits by itself, with 125, 126 or 127. */
SP_MUST_CHECK struct sp_error *sp_child_release(struct sp_child *child, const char *name,
                                                char *const *environment);

/* Updates `is_running` and `end`, without waiting. */
void sp_child_check(struct sp_child *child);

/* Closes this process's end of the gate, if the child is still held. */
void sp_child_abandon(struct sp_child *child);
