/* The command: forked, held before its exec until its events are open, and then left to itself. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

#include "formats/base/error.h"

enum {
    SP_EXIT_OWN_FAILURE = 125,
    SP_EXIT_CANNOT_RUN = 126,
    SP_EXIT_NOT_FOUND = 127,
};

/* What sp-rec changes for itself, as it was given: the command gets it back. */
struct sp_inheritance {
    sigset_t blocked_signals;
    struct sigaction child_action;
    struct rlimit descriptors;
};

void sp_inheritance_save(struct sp_inheritance *inheritance);

/* A zeroed one stands for no command. */
struct sp_child {
    pid_t pid;
    bool is_held, is_running;
    int gate_fd;
    /* Once it has ended: */
    int exit_status;      /* as a shell reports it */
    uint64_t cpu_time_ns; /* user and system, with the descendants that were waited for */
};

SP_MUST_CHECK struct sp_error *sp_child_fork(char *const *command, char *const *environment,
                                             const struct sp_inheritance *inheritance,
                                             struct sp_child *child);

/* Returns once the exec is done. If that fails, `exit_status` is 126 or 127. */
SP_MUST_CHECK struct sp_error *sp_child_release(struct sp_child *child, const char *name);

/* Updates `is_running` and `exit_status`, without waiting. */
void sp_child_check(struct sp_child *child);

/* Ends a child that is still held, so that the command never runs. */
void sp_child_abandon(struct sp_child *child);
