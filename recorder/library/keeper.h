/* Runs sp-rec so that the program cannot tell.
 *
 * A child that is cloned with no exit signal sends no SIGCHLD, and wait() passes it over. But exec
 * makes it an ordinary child, and an orphan would come back to a program that is a subreaper or
 * PID 1. So such a child, the keeper, never calls exec, and is sp-rec's parent to the end. It
 * shares the program's memory, which costs a large program nothing. */
#pragma once

#include "formats/base/error.h"
#include "formats/channel/greeting.h"

struct sp_keeper;

/* `arguments` starts with sp-rec's path. Returns once sp-rec is recording. */
SP_MUST_CHECK struct sp_error *sp_keeper_start(const char *const *arguments,
                                               const char *const *environment,
                                               struct sp_keeper **keeper,
                                               struct sp_greeting *greeting);

/* Has sp-rec finish the spool, reaps the keeper, and frees it. The error is sp-rec's. */
SP_MUST_CHECK struct sp_error *sp_keeper_stop(struct sp_keeper *keeper);
