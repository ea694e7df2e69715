#include "recorder/session/priority.h"

#include <sched.h>
#include <sys/resource.h>

#include "formats/base/macros.h"

enum {
    NICE_RANGE = 40,
    NICE_OF_NO_ALLOWANCE = 20,
};

void sp_raise_priority(void)
{
    struct rlimit limit;
    if (!setpriority(PRIO_PROCESS, 0, NICE_OF_NO_ALLOWANCE - NICE_RANGE) ||
        getrlimit(RLIMIT_NICE, &limit))
        return;
    int lowest = NICE_OF_NO_ALLOWANCE - (int)SP_MIN(limit.rlim_cur, NICE_RANGE);
    if (lowest < getpriority(PRIO_PROCESS, 0))
        setpriority(PRIO_PROCESS, 0, lowest);
}

void sp_run_in_real_time(void)
{
    if (sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){1});
}
