/* What --process matches. The kernel's name for a process has at most 15 bytes, and is the same for
 * every script of an interpreter, so the command line counts too. */
#pragma once

#include "formats/profile/profile.h"

/* Sets `named`, by process id, for the processes of the selected runs whose name, program or whole
 * command line matches `pattern`. If there is none, it does so for those whose command line holds
 * it as whole words, such as a script's name. */
SP_MUST_CHECK struct sp_error *sp_mark_processes_named(const struct sp_profile *profile,
                                                       const char *pattern, bool *named);
