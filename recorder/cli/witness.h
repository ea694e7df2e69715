/* Nothing in a signal tells whether it was sent to sp-rec alone, or to the command too. A witness
 * is an idle process that shows it: whatever picks the command, such as its process group, its
 * service or a word of its command line, picks the witness too, and sp-rec's name does not. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "formats/base/error.h"

/* A zeroed one is not running. */
struct sp_witness {
    pid_t pid;
    int fd;                   /* readable when it has something to tell */
    uint64_t seen_ns[NSIG];   /* when we last heard that it got each signal; 0 for never */
    unsigned unmatched[NSIG]; /* how many of each it got; the relay takes off those that we got */
};

/* `command` points into argv. Call it with the signals blocked. An error has an errnum. */
SP_MUST_CHECK struct sp_error *sp_witness_start(struct sp_witness *witness, char *const *command,
                                                bool in_own_group);

/* Takes what it has told. Never waits. */
void sp_witness_listen(struct sp_witness *witness);

/* Takes all that it has got until now. */
void sp_witness_question(struct sp_witness *witness);

void sp_witness_stop(struct sp_witness *witness);
