/* Only a parent learns all the CPU time of its child: that of its exit too, and that of a program
 * in which no agent runs. */
#include <sys/resource.h>
#include <sys/wait.h>

#include "recorder/agent/agent.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
SP_EXPORT pid_t wait4(pid_t which, int *status, int options, struct rusage *usage)
{
    if (!sp_agent_is_backend())
        return SP_NEXT(wait4)(which, status, options, usage);
    int own_status;
    struct rusage own_usage;
    if (!status)
        status = &own_status;
    if (!usage)
        usage = &own_usage;
    pid_t child = SP_NEXT(wait4)(which, status, options, usage);
    if (child > 0 && (WIFEXITED(*status) || WIFSIGNALED(*status)))
        sp_send_child(SP_MESSAGE_REAPED, child, sp_usage_ns(usage));
    return child;
}

SP_EXPORT pid_t wait3(int *status, int options, struct rusage *usage)
{
    return wait4(-1, status, options, usage);
}

SP_EXPORT pid_t waitpid(pid_t which, int *status, int options)
{
    /* Another thread may cancel this one, and in some libcs wait4 is no cancellation point. */
    bool may_be_cancelled = sp_agent.has_had_threads && !(options & WNOHANG);
    if (may_be_cancelled || !sp_agent_is_backend())
        return SP_NEXT(waitpid)(which, status, options);
    return wait4(which, status, options, NULL);
}

SP_EXPORT pid_t wait(int *status)
{
    return waitpid(-1, status, 0);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
