/* The agent's shared object, which sp-rec carries inside itself, as a file that can be loaded. */
#pragma once

#include <stdbool.h>

#include "formats/base/error.h"

/* What every copy has in its name. */
#define SP_AGENT_NAME "spoolprof-agent-"

struct sp_agent_library {
    char *path;
    int memory_fd;    /* -1 unless no directory would do */
    int directory_fd; /* locked, or -1 */
};

/* Which of libc's functions the agent stands in for. */
enum sp_agent_hooks {
    SP_HOOKS_ALL,
    SP_HOOKS_BUT_HEAP,
    SP_HOOKS_NONE, /* it only serves spoolprof.h */
};

/* The file is named after its contents and stays for later runs: programs that outlive sp-rec still
 * have it in LD_PRELOAD, and the loader would complain if it were gone. */
SP_MUST_CHECK struct sp_error *sp_agent_library_install(enum sp_agent_hooks hooks,
                                                        struct sp_agent_library *library);
void sp_agent_library_close(struct sp_agent_library *library);
