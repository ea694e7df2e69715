/* The command line that runs a command under Valgrind's Callgrind. */
#pragma once

#include <stdbool.h>

#include "formats/base/arena.h"
#include "formats/base/error.h"

/* In its directory, each process has a log, and files of counts. The pid follows, and then ".N" for
 * any but the process's last counts. */
#define SP_VALGRIND_LOG_PREFIX "valgrind.log."
#define SP_CALLGRIND_FILE_PREFIX "callgrind.out."

/* Zeroed, it is empty. */
struct sp_callgrind_command {
    char **words;
    const char *directory; /* only a name so far */
    struct sp_arena storage;
};

/* A command that cannot be run is left as it is, to fail in the usual way. */
SP_MUST_CHECK struct sp_error *sp_callgrind_command_make(char **command, bool paused,
                                                         struct sp_callgrind_command *made);
