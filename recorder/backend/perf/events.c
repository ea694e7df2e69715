#include "recorder/backend/perf/events.h"

#include "formats/perf_event/event_names.h"
#include "formats/perf_event/parser.h"

bool sp_event_find(const char *name, struct sp_event_choice *event)
{
    struct perf_event_attr attributes = {0};
    if (!sp_perf_event_from_name(strcmp(name, "cpu") ? name : "cpu-clock", &attributes))
        return false;
    /* task-clock samples just as cpu-clock does. */
    if (sp_perf_counts_cpu_time(&attributes))
        *event = (struct sp_event_choice){"cpu", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, 0, 0};
    else
        *event = (struct sp_event_choice){sp_perf_event_name(&attributes), attributes.type,
                                          (uint32_t)attributes.config, 0, 0};
    return true;
}

bool sp_event_is_cpu(const struct sp_event_choice *event)
{
    return event->type == PERF_TYPE_SOFTWARE && event->config == PERF_COUNT_SW_CPU_CLOCK;
}

bool sp_event_is_only_in_kernel(const struct sp_event_choice *event)
{
    return event->type == PERF_TYPE_SOFTWARE && (event->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                                 event->config == PERF_COUNT_SW_CPU_MIGRATIONS);
}
