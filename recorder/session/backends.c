#include "recorder/session/backends.h"

#include <assert.h>
#include <linux/perf_event.h>
#include <stdio.h>

#include "formats/base/clock.h"
#include "recorder/backend/callgrind/callgrind.h"
#include "recorder/backend/perf/perf.h"
#include "recorder/backend/perf/plan.h"
#include "recorder/backend/preload/preload.h"
#include "recorder/session/notice.h"

enum {
    CPU_EVENT = 0, /* where the agent samples, it is the only one chosen */
    /* The kernel still counts the switches' cost by this timer, whose samples are left out. */
    UNUSED_FREQUENCY = 9,
};

/* After a fall-back, `agent` has what would permit perf events. */
static struct sp_error *add_perf(struct sp_backends *backends, const struct sp_rec_options *options,
                                 struct sp_agent_options *agent)
{
    static const struct sp_event_choice unused = {"cpu", PERF_TYPE_SOFTWARE,
                                                  PERF_COUNT_SW_CPU_CLOCK, UNUSED_FREQUENCY, 0};
    struct sp_perf_options perf = {.target = &options->target,
                                   .events =
                                       backends->second_samples_cpu ? &unused : options->events,
                                   .event_count = options->event_count,
                                   .stack_size = options->stack_size,
                                   .off_cpu = options->off_cpu,
                                   .python = options->python,
                                   .wait_period = options->wait_period};
    bool refused;
    struct sp_error *error = sp_perf_backend_create(&perf, &backends->all[0], &refused);
    if (!error) {
        backends->count = 1;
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
    if (backends->count == 0 || backends->second_samples_cpu)
        agent.timer_period_ns = cpu->period ? cpu->period : SP_NS_PER_SECOND / cpu->frequency;
    SP_TRY(sp_agent_backend_create(&agent, &backends->all[backends->count]));
    /* A run is named for what samples its CPU time. */
    if (backends->second_samples_cpu)
        backends->all[0]->traits.name = backends->all[1]->traits.name;
    backends->count++;
    return NULL;
}

struct sp_error *sp_backends_create(struct sp_backends *backends,
                                    const struct sp_rec_options *options)
{
    if (options->backend == SP_BACKEND_CALLGRIND) {
        SP_TRY(sp_callgrind_backend_create(options->callgrind.directory, options->paused,
                                           options->regions, &backends->all[0]));
        backends->count = 1;
        return NULL;
    }
    struct sp_agent_options agent = {
        .heap_interval = options->heap_interval,
        .stack_size = options->stack_size ? options->stack_size : SP_LARGEST_STACK_COPY,
        .heap_event = sp_rec_wait_event(options) + 2,
        .regions = options->regions,
        .paused = options->paused,
        .python = options->python,
        .is_linked = sp_rec_serves_library(options),
    };
    bool is_inside = sp_rec_samples_python_inside(options);
    backends->second_samples_cpu = is_inside && options->off_cpu;
    if (options->backend != SP_BACKEND_SIGNAL && (!is_inside || options->off_cpu))
        SP_TRY(add_perf(backends, options, &agent));
    if (backends->count == 0 || is_inside || sp_rec_needs_agent(options))
        SP_TRY(add_agent(backends, options, agent));
    return NULL;
}

void sp_backends_free(struct sp_backends *backends)
{
    for (size_t i = 0; i < backends->count; i++)
        backends->all[i]->operations->destroy(backends->all[i]);
    *backends = (struct sp_backends){0};
}

const struct sp_backend_traits *sp_backends_traits(const struct sp_backends *backends)
{
    assert(backends->count > 0);
    return &backends->all[0]->traits;
}

struct sp_error *sp_backends_follow_command(struct sp_backends *backends, pid_t pid,
                                            char *const *command, char ***environment)
{
    *environment = environ;
    for (size_t i = 0; i < backends->count; i++) {
        struct sp_backend *backend = backends->all[i];
        SP_TRY(backend->operations->follow_command(backend, pid, command, environment));
    }
    return NULL;
}

struct sp_error *sp_backends_attach(struct sp_backends *backends)
{
    /* The options refuse to attach with both. */
    assert(backends->count == 1 && backends->all[0]->operations->attach);
    return backends->all[0]->operations->attach(backends->all[0]);
}

struct sp_error *sp_backends_start_sampling(struct sp_backends *backends)
{
    return backends->all[0]->operations->start_sampling(backends->all[0]);
}

/* Where both backends are whole ones, the second gives CPU time, and the first the tasks. */
static bool is_left_to_other(size_t backend, const struct sp_record *record)
{
    if (backend > 0)
        return record->type >= SP_RECORD_FORK && record->type <= SP_RECORD_MAP;
    return record->type == SP_RECORD_UNSAMPLED ||
           (record->type == SP_RECORD_EVENT && record->event.id == CPU_EVENT) ||
           (record->type == SP_RECORD_SAMPLE && record->sample.event == CPU_EVENT);
}

struct description_filter {
    struct sp_sink sink, *next;
};

static struct sp_error *take_description(struct sp_sink *sink, const struct sp_record *record)
{
    struct sp_sink *next = SP_CONTAINER_OF(sink, struct description_filter, sink)->next;
    return is_left_to_other(0, record) ? NULL : next->take(next, record);
}

struct sp_error *sp_backends_describe(struct sp_backends *backends, struct sp_sink *sink)
{
    struct description_filter filter = {.sink.take = take_description, .next = sink};
    SP_TRY(backends->all[0]->operations->describe(
        backends->all[0], backends->second_samples_cpu ? &filter.sink : sink));
    if (backends->count > 1)
        SP_TRY(backends->all[1]->operations->describe(backends->all[1], sink));
    return NULL;
}

size_t sp_backends_watch(const struct sp_backends *backends, struct pollfd fds[SP_MAX_BACKENDS],
                         uint64_t *timeout_ns)
{
    for (size_t i = 0; i < backends->count; i++) {
        fds[i] = (struct pollfd){.fd = backends->all[i]->wake_fd, .events = POLLIN};
        *timeout_ns = SP_MIN(*timeout_ns, backends->all[i]->longest_interval_ns);
    }
    return backends->count;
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
        size_t oldest = 0;
        if (!heads[0] || (heads[1] && heads[1]->time_ns < heads[0]->time_ns))
            oldest = 1;
        struct sp_backend *backend = backends->all[oldest];
        if (!backends->second_samples_cpu || !is_left_to_other(oldest, heads[oldest]))
            SP_TRY(take(context, heads[oldest]));
        SP_TRY(backend->operations->next(backend, &heads[oldest]));
    }
    return NULL;
}

bool sp_backends_has_resumed(struct sp_backends *backends, uint32_t tid)
{
    return backends->all[0]->operations->has_resumed(backends->all[0], tid);
}

bool sp_backends_cpu_time(struct sp_backends *backends, uint64_t *total_ns)
{
    for (size_t i = backends->second_samples_cpu ? 1 : 0; i < backends->count; i++)
        if (backends->all[i]->operations->cpu_time(backends->all[i], total_ns))
            return true;
    return false;
}

bool sp_backends_admit(struct sp_backends *backends, struct sp_record *record)
{
    for (size_t i = 0; i < backends->count; i++) {
        struct sp_backend *backend = backends->all[i];
        if (backend->operations->admit && !backend->operations->admit(backend, record))
            return false;
    }
    return true;
}

void sp_backends_stop(struct sp_backends *backends, uint64_t command_cpu_time_ns)
{
    for (size_t i = 0; i < backends->count; i++)
        backends->all[i]->operations->stop(backends->all[i], command_cpu_time_ns);
}
