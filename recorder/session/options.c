#include "recorder/session/options.h"

const char *sp_rec_needs_perf_for(const struct sp_rec_options *options)
{
    if (sp_rec_serves_library(options) && options->python)
        return "--python";
    if (options->target.kind != SP_TARGET_COMMAND && !sp_rec_serves_library(options))
        return "-p, --cgroup and -a";
    if (options->event_count > 1 || !sp_event_is_cpu(&options->events[0]))
        return "events other than cpu";
    if (options->off_cpu)
        return "--off-cpu";
    return NULL;
}
