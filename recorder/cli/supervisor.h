/* The process that the user started. It stays in its job, where it is the command's parent, passes
 * signals on, and ends with the command's status. The recording runs in a child with a session of
 * its own, because the scheduler shares the CPUs among sessions first: in the command's session it
 * would be one thread among hundreds, and run too seldom to drain the rings. */
#pragma once

#include "recorder/session/options.h"

/* Prints its own errors. It returns in both processes, each time with that one's exit status. */
int sp_supervise(struct sp_rec_options *options);
