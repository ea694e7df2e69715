/* Passes each signal that the supervisor gets on to the command, unless the command got it too.
 * Two witnesses (witness.h) tell which it is, one in our process group and one outside:
 *
 *   neither got it          it was for sp-rec alone, by its pid or name: passed on
 *   only the inner one      it was for the group: passed on if the command has left the group
 *   both                    it was for every process of a service, or the like: not passed on
 *
 * A sender may signal one process after another, as `timeout` and systemd do, so the answer is
 * taken only when it has had the time to finish. */
#pragma once

#include <poll.h>
#include <sys/signalfd.h>

#include "recorder/cli/witness.h"

enum {
    SP_INNER_WITNESS,
    SP_OUTER_WITNESS,
    SP_WITNESSES,
};

struct sp_held_signal {
    int number;
    pid_t sender;   /* 0 for the kernel, and from another PID namespace */
    bool has_value; /* it came from sigqueue */
    union sigval value;
    uint64_t received_ns, sender_cpu_time_ns;
    uint64_t burst_ns; /* when the first of the signals that queued up with it was received */
};

/* A zeroed one has no command. */
struct sp_relay {
    pid_t command;
    struct sp_witness witnesses[SP_WITNESSES];
    uint64_t passed_ns[NSIG]; /* the inner witness's `seen_ns` that was last passed on */
    struct sp_held_signal held[64];
    size_t held_count;
    /* When the witnesses were last heard, and the signals that we had yet to read by then. */
    uint64_t heard_ns;
    sigset_t unread;
};

/* `words` are the command's, in argv. An error has an errnum. */
SP_MUST_CHECK struct sp_error *sp_relay_start(struct sp_relay *relay, pid_t command,
                                              char *const *words);

void sp_relay_receive(struct sp_relay *relay, const struct signalfd_siginfo *info);

/* Fills in what to wait for before the next sp_relay_pass_on, and returns poll's timeout. */
int sp_relay_prepare_poll(const struct sp_relay *relay, struct pollfd fds[SP_WITNESSES]);

/* Passes on what is due. True if that was SIGTSTP, so that it is now our turn to stop. */
bool sp_relay_pass_on(struct sp_relay *relay);

/* For when SIGTSTP did not stop us. A command outside our group would stay stopped for ever. */
void sp_relay_undo_suspension(const struct sp_relay *relay);

/* Call it when the command has been reaped. */
void sp_relay_stop(struct sp_relay *relay);
