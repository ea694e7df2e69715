/* The signals that sp-rec gets: they end the recording, and go on to the command. No disposition is
 * changed but SIGCHLD's; they are blocked, and read from a descriptor. */
#pragma once

#include <stdint.h>

#include "recorder/target/launch.h"

struct sp_signals {
    int fd;
    unsigned stop_requests;
    sigset_t to_forward;
    uint64_t forward_ns; /* when that is due; UINT64_MAX if there is nothing to forward */
};

/* Call it before any thread starts. */
SP_MUST_CHECK struct sp_error *sp_signals_block(struct sp_signals *signals);

/* Reads what has arrived, forwards what is due, and checks on the child. Never waits. */
void sp_signals_handle(struct sp_signals *signals, struct sp_child *child, uint64_t now_ns);
