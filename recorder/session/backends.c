#include "recorder/session/backends.h"

#include <stdio.h>

#include "formats/base/clock.h"
#include "recorder/backend/perf/perf.h"
#include "recorder/backend/perf/plan.h"
#include "recorder/backend/preload/preload.h"
#include "recorder/session/notice.h"

/* After a fall-back, `agent` has what would permit perf events. */
static struct sp_error *add_perf(struct sp_backends *backends, const struct sp_rec_options *options,
                                 struct sp_agent_options *agent)
{
    struct sp_perf_options perf = {.target = &options->target,
                                   .events = options->events,
                                   .event_count = options->event_count,
                                   .stack_size = options->stack_size,
                                   .off_cpu = options->off_cpu};
    bool refused;
    struct sp_error *error = sp_perf_backend_create(&perf, &backends->perf, &refused);
    if (!error) {
        backends->all[backends->count++] = backends->perf;
        backends->stack_size = sp_perf_stack_size(backends->perf);
        return NULL;
    }
    if (!refused || options->backend == SP_BACKEND_PERF)
        return error;
    if (sp_rec_needs_perf_for(options))
        return sp_error_context(error, "perf events are needed for %s",
                                sp_rec_needs_perf_for(options));
    sp_rec_notice("falling back to the signal backend: %s", error->message);
    const char *remedy = strstr(error->message, "; ");
    snprintf(agent->perf_remedy, sizeof agent->perf_remedy, "%s",
             remedy ? remedy + 2 : error->message);
    sp_error_destroy(error);
    return NULL;
}

static struct sp_error *add_agent(struct sp_backends *backends,
                                  const struct sp_rec_options *options,
                                  struct sp_agent_options agent)
{
    const struct sp_event_choice *cpu = &options->events[0];
    if (!backends->perf) {
        agent.timer_period_ns = cpu->period ? cpu->period : SP_NS_PER_SECOND / cpu->frequency;
        backends->stack_size = agent.stack_size;
    }
    SP_TRY(sp_agent_backend_create(&agent, &backends->agent));
    backends->all[backends->count++] = backends->agent;
    return NULL;
}

struct sp_error *sp_backends_create(struct sp_backends *backends,
                                    const struct sp_rec_options *options)
{
    backends->wait_event = options->event_count;
    struct sp_agent_options agent = {
        .heap_interval = options->heap_interval,
        .stack_size = options->stack_size ? options->stack_size : SP_LARGEST_STACK_COPY,
        .heap_event = backends->wait_event + 1,
        .regions = options->regions,
        .paused = options->paused,
    };
    if (options->backend != SP_BACKEND_SIGNAL)
        SP_TRY(add_perf(backends, options, &agent));
    return !backends->perf || sp_rec_needs_agent(options) ? add_agent(backends, options, agent)
                                                          : NULL;
}

void sp_backends_free(struct sp_backends *backends)
{
    for (size_t i = 0; i < backends->count; i++)
        backends->all[i]->operations->destroy(backends->all[i]);
    *backends = (struct sp_backends){0};
}

struct sp_error *sp_backends_environment(struct sp_backends *backends, char *const *command,
                                         char ***environment)
{
    *environment = environ;
    return backends->agent ? sp_agent_environment(backends->agent, command, environment) : NULL;
}

struct sp_error *sp_backends_read_round(struct sp_backends *backends, uint64_t before_ns, bool last,
                                        struct sp_error *(*take)(void *context,
                                                                 struct sp_record *record),
                                        void *context)
{
    struct sp_record *heads[SP_MAX_BACKENDS] = {0};
    for (size_t i = 0; i < backends->count; i++) {
        struct sp_backend *backend = backends->all[i];
        SP_TRY(backend->operations->begin_round(backend, before_ns, last));
        SP_TRY(backend->operations->next(backend, &heads[i]));
    }
    while (heads[0] || heads[1]) {
        size_t oldest = !heads[0] || (heads[1] && heads[1]->time_ns < heads[0]->time_ns);
        struct sp_backend *backend = backends->all[oldest];
        SP_TRY(take(context, heads[oldest]));
        SP_TRY(backend->operations->next(backend, &heads[oldest]));
    }
    return NULL;
}

bool sp_backends_cpu_time(struct sp_backends *backends, uint64_t *total_ns)
{
    for (size_t i = 0; i < backends->count; i++)
        if (backends->all[i]->operations->cpu_time(backends->all[i], total_ns))
            return true;
    return false;
}
