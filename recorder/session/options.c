#include "recorder/session/options.h"

const char *sp_rec_needs_perf_for(const struct sp_rec_options *options)
{
    if (options->target.kind != SP_TARGET_COMMAND)
        return "-p, --cgroup and -a";
    if (options->event_count > 1 || !sp_event_is_cpu(&options->events[0]))
        return "events other than cpu";
    if (options->off_cpu)
        return "--off-cpu";
    return NULL;
}
