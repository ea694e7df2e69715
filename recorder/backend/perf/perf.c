#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "formats/base/clock.h"
#include "recorder/backend/perf/backend.h"

SP_PRINTF(4)
static struct sp_error *note(struct sp_sink *sink, enum sp_severity severity, const char *kind,
                             const char *format, ...)
{
    char advice[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(advice, sizeof advice, format, arguments);
    va_end(arguments);
    struct sp_record record = {.type = SP_RECORD_NOTE,
                               .note = {.severity = severity, .kind = kind, .advice = advice}};
    return sink->take(sink, &record);
}

static struct sp_error *describe_limits(struct sp_perf_backend *perf, struct sp_sink *sink)
{
    const struct sp_perf_host *host = &perf->host;
    if (host->plan.stack_is_short || host->plan.ring_is_short)
        SP_TRY(note(sink, SP_SEVERITY_INFO, "small_rings",
                    "the limit on locked memory allows rings of only %" PRIu64
                    " KiB a CPU, %s %u bytes; raise `ulimit -l` or kernel.perf_event_mlock_kb",
                    host->plan.sample_ring >> 10,
                    host->plan.stack_is_short ? "so stack copies are lowered to"
                                              : "which may lose samples with stack copies of",
                    host->plan.stack_size));
    if (perf->options.off_cpu && !host->sees_kernel)
        SP_TRY(note(sink, SP_SEVERITY_WARNING, "no_wait_stacks",
                    "waits are recorded with their durations only; their stacks need CAP_PERFMON, "
                    "root, or kernel.perf_event_paranoid at most 1"));
    if (*host->offline_cpus)
        SP_TRY(note(sink, SP_SEVERITY_INFO, "offline_cpus",
                    "CPUs %s are offline, and are not recorded if they come online",
                    host->offline_cpus));
    if (perf->attachment.refused_threads)
        SP_TRY(note(sink, SP_SEVERITY_WARNING, "not_attached",
                    "%u threads of child processes are not recorded, as they are another user's "
                    "or are not dumpable; run as root",
                    perf->attachment.refused_threads));
    return NULL;
}

static struct sp_error *describe(struct sp_backend *backend, struct sp_sink *sink)
{
    struct sp_perf_backend *perf = sp_perf_backend_of(backend);
    for (uint32_t id = 0; id + 1 < perf->counters.needed_slots; id++) {
        const struct sp_slot *slot = &perf->counters.slots[id + 1];
        bool is_wait = id == perf->options.event_count;
        bool is_time = is_wait || sp_perf_counts_cpu_time(&slot->attributes);
        uint32_t flags = (is_wait ? SP_EVENT_WAIT_STACKS : 0) |
                         (perf->host.sees_kernel ? 0 : SP_EVENT_USER_ONLY);
        struct sp_record record = {
            .type = SP_RECORD_EVENT,
            .event = {id, slot->name, is_time ? "nanoseconds" : "count", flags}};
        SP_TRY(sink->take(sink, &record));
    }
    return describe_limits(perf, sink);
}

static struct sp_error *follow_command(struct sp_backend *backend, pid_t pid)
{
    struct sp_perf_backend *perf = sp_perf_backend_of(backend);
    if (perf->options.target->kind != SP_TARGET_COMMAND)
        return NULL;
    perf->started_ns = sp_clock_ns(CLOCK_MONOTONIC);
    sp_cpu_clock_start(&perf->cpu_clock, &perf->counters);
    return sp_counters_open(&perf->counters, pid);
}

static bool cpu_time(struct sp_backend *backend, uint64_t *total_ns)
{
    struct sp_perf_backend *perf = sp_perf_backend_of(backend);
    *total_ns = sp_cpu_clock_read(&perf->cpu_clock, &perf->counters, perf->is_stopped);
    return true;
}

static void stop(struct sp_backend *backend)
{
    struct sp_perf_backend *perf = sp_perf_backend_of(backend);
    perf->is_stopped = true;
    sp_counters_disable(&perf->counters);
}

static void destroy(struct sp_backend *backend)
{
    struct sp_perf_backend *perf = sp_perf_backend_of(backend);
    sp_close_at_scope_end(&backend->wake_fd);
    sp_close_at_scope_end(&perf->sideband_fd);
    sp_attachment_free(&perf->attachment);
    sp_coverage_free(&perf->coverage);
    sp_counters_free(&perf->counters);
    sp_perf_host_free(&perf->host);
    free(perf->heap);
    free(perf);
}

static const struct sp_backend_operations operations = {
    .describe = describe,
    .follow_command = follow_command,
    .begin_round = sp_perf_begin_round,
    .next = sp_perf_next,
    .cpu_time = cpu_time,
    .stop = stop,
    .destroy = destroy,
};

/* Polling a ring clears its readiness, so these sets need no epoll_wait. */
static struct sp_error *watch_rings(struct sp_perf_backend *perf)
{
    struct epoll_event readable = {.events = EPOLLIN};
    if ((perf->backend.wake_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (perf->sideband_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        epoll_ctl(perf->backend.wake_fd, EPOLL_CTL_ADD, perf->sideband_fd, &readable))
        return sp_error_os(errno, "cannot watch the rings with epoll");
    SP_FOR_EACH (ring, &perf->host.rings)
        if (epoll_ctl(ring->kind == SP_RING_SIDEBAND ? perf->sideband_fd : perf->backend.wake_fd,
                      EPOLL_CTL_ADD, ring->fd, &readable))
            return sp_error_os(errno, "cannot watch the rings with epoll");
    return NULL;
}

static struct sp_error *set_up(struct sp_perf_backend *perf, bool *refused)
{
    struct sp_error *error = sp_perf_host_probe(&perf->host);
    *refused = error && error->errnum;
    SP_TRY(error);
    SP_TRY(sp_perf_host_map_rings(&perf->host, &perf->options));
    SP_TRY(sp_counters_init(&perf->counters, &perf->host, &perf->options));
    SP_TRY(sp_coverage_init(&perf->coverage, perf->host.cpus.count,
                            sp_perf_thread_period_ns(&perf->options)));
    perf->shedding.ring_ns = perf->host.plan.ring_ns;
    SP_TRY_ALLOC(perf->heap = calloc(perf->host.rings.count, sizeof *perf->heap));
    return watch_rings(perf);
}

struct sp_error *sp_perf_backend_create(const struct sp_perf_options *options,
                                        struct sp_backend **backend, bool *refused)
{
    *refused = false;
    struct sp_perf_backend *perf = calloc(1, sizeof *perf);
    SP_TRY_ALLOC(perf);
    perf->backend = (struct sp_backend){.operations = &operations, .wake_fd = -1};
    perf->sideband_fd = -1;
    perf->options = *options;
    struct sp_error *error = set_up(perf, refused);
    if (error)
        destroy(&perf->backend);
    else
        *backend = &perf->backend;
    return error;
}

uint32_t sp_perf_stack_size(struct sp_backend *backend)
{
    return sp_perf_backend_of(backend)->host.plan.stack_size;
}

bool sp_perf_has_wait_stacks(struct sp_backend *backend)
{
    const struct sp_perf_backend *perf = sp_perf_backend_of(backend);
    return perf->options.off_cpu && perf->host.sees_kernel;
}

struct sp_error *sp_perf_attach(struct sp_backend *backend)
{
    struct sp_perf_backend *perf = sp_perf_backend_of(backend);
    const struct sp_target *target = perf->options.target;
    if (target->kind == SP_TARGET_PIDS)
        return sp_attachment_begin(&perf->attachment, target, &perf->counters);
    if (target->kind == SP_TARGET_ALL)
        return sp_error_context(sp_counters_open(&perf->counters, -1),
                                "cannot record the whole system");
    SP_AUTO_CLOSE int fd = open(target->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return sp_error_os(errno, "cannot open the cgroup %s", target->cgroup);
    return sp_error_context(sp_counters_open(&perf->counters, fd), "cannot record the cgroup %s",
                            target->cgroup);
}

struct sp_error *sp_perf_start(struct sp_backend *backend)
{
    struct sp_perf_backend *perf = sp_perf_backend_of(backend);
    sp_cpu_clock_start(&perf->cpu_clock, &perf->counters);
    perf->started_ns = sp_clock_ns(CLOCK_MONOTONIC);
    return sp_counters_connect(&perf->counters);
}
