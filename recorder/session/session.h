/* One recording, from choosing the backends to the spool's last byte. It runs in a child of the
 * supervisor (cli/supervisor.h). */
#pragma once

#include "recorder/output/destination.h"
#include "recorder/session/options.h"
#include "recorder/target/launch.h"

/* The exit status of the recording's process. Any other counts as a failure. */
enum sp_session_outcome {
    SP_SESSION_DONE = 0,    /* sp-rec's status is the command's, also if its exec failed */
    SP_SESSION_STUCK = 124, /* the output takes nothing, and the user will wait no longer */
    SP_SESSION_FAILED = 125,
};

/* Prints its own errors, and frees the destination. */
enum sp_session_outcome sp_session_run(struct sp_rec_options *options,
                                       struct sp_destination *destination,
                                       const struct sp_child *child);
