#include "recorder/backend/perf/perf.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "formats/base/clock.h"
#include "recorder/backend/perf/attach.h"
#include "recorder/backend/perf/coverage.h"
#include "recorder/backend/perf/cpu_time.h"
#include "recorder/backend/perf/shedding.h"
#include "recorder/backend/perf/switch_cost.h"

/* A new process's command line must be read while it lives, so the first sideband record wakes us.
 * While more keep coming we poll instead, rather than preempt the program at each. */
#define POLLING_INTERVAL_NS (2 * SP_NS_PER_MS)
#define INTERVAL_WITH_SWITCHES_NS (10 * SP_NS_PER_MS)
#define IDLE_INTERVAL_NS (250 * SP_NS_PER_MS)

struct sp_perf_backend {
    struct sp_backend backend;
    struct sp_perf_options options;
    struct sp_perf_host host;
    struct sp_counters counters;
    struct sp_attachment attachment; /* with SP_TARGET_PIDS */
    int sideband_fd;                 /* an epoll of the sideband rings, inside backend.wake_fd */
    bool is_polling_sideband, is_stopped;
    struct sp_cpu_clock cpu_clock;
    struct sp_coverage coverage; /* its period is 0 unless each thread has its own timer */
    struct sp_switch_meter switch_meter;
    struct sp_shedding shedding;

    /* The round. `heap` has the rings with a record in it, the oldest record first. */
    struct sp_ring **heap;
    size_t heap_count;
    uint64_t before_ns, started_ns;
    bool is_last, saw_sideband;
    bool holds_record; /* `record` is from the oldest ring, which still has it */
    bool owes_record;  /* it has yet to be passed on */
    bool has_advanced;
    uint64_t reported_losses;
    struct sp_record record, unsampled;
    uint64_t scratch[SP_RING_LARGEST_RECORD / sizeof(uint64_t)];
};

static struct sp_perf_backend *perf_of(struct sp_backend *backend)
{
    return SP_CONTAINER_OF(backend, struct sp_perf_backend, backend);
}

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

static bool has_only_python_wait_stacks(const struct sp_perf_backend *perf)
{
    return perf->options.python && perf->options.off_cpu && !perf->host.sees_kernel;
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
    if (has_only_python_wait_stacks(perf))
        SP_TRY(note(sink, SP_SEVERITY_INFO, "no_wait_stacks",
                    "only Python's longer waits get stacks; the others need CAP_PERFMON, root, or "
                    "kernel.perf_event_paranoid at most 1, and wakers need root"));
    else if (perf->options.off_cpu && !host->sees_kernel)
        SP_TRY(note(sink, SP_SEVERITY_WARNING, "no_wait_stacks",
                    "waits are recorded with their durations only; their stacks need CAP_PERFMON, "
                    "root, or kernel.perf_event_paranoid at most 1, and their wakers need root"));
    else if (perf->options.off_cpu && !host->tracepoints.are_usable)
        SP_TRY(note(sink, SP_SEVERITY_INFO, "no_wakers",
                    "waits are recorded without who woke them; that needs root, or CAP_PERFMON "
                    "and a readable /sys/kernel/tracing"));
    if (perf->options.wait_period > 1 && host->sees_kernel)
        SP_TRY(note(sink, SP_SEVERITY_INFO, "sampled_waits",
                    "one short wait in %u is recorded, and counts %u times; wakers have no stacks",
                    perf->options.wait_period, perf->options.wait_period));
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
    struct sp_perf_backend *perf = perf_of(backend);
    for (uint32_t id = 0; id < perf->counters.event_count; id++) {
        const struct sp_counter_slot *slot = &perf->counters.slots[id + 1];
        bool is_wait = id == perf->options.event_count;
        bool is_time = is_wait || sp_perf_counts_cpu_time(&slot->attributes);
        uint32_t flags = (is_wait ? SP_EVENT_WAIT_STACKS : 0) |
                         (perf->host.sees_kernel ? 0 : SP_EVENT_USER_ONLY);
        if (is_wait && perf->options.wait_period > 1)
            flags |= SP_EVENT_SOME_WAITS;
        struct sp_record record = {
            .type = SP_RECORD_EVENT,
            .event = {id, slot->name, is_time ? "nanoseconds" : "count", flags}};
        SP_TRY(sink->take(sink, &record));
    }
    if (perf->host.tracepoints.are_usable) {
        struct sp_record record = {
            .type = SP_RECORD_EVENT,
            .event = {perf->counters.event_count, "waker", "count", SP_EVENT_WAKER_STACKS}};
        SP_TRY(sink->take(sink, &record));
    }
    if (has_only_python_wait_stacks(perf)) {
        struct sp_record record = {
            .type = SP_RECORD_EVENT,
            .event = {perf->options.event_count, "off-cpu", "nanoseconds", SP_EVENT_WAIT_STACKS}};
        SP_TRY(sink->take(sink, &record));
    }
    return describe_limits(perf, sink);
}

static struct sp_error *attach(struct sp_backend *backend)
{
    struct sp_perf_backend *perf = perf_of(backend);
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

static struct sp_error *start_sampling(struct sp_backend *backend)
{
    struct sp_perf_backend *perf = perf_of(backend);
    sp_cpu_clock_start(&perf->cpu_clock, &perf->counters);
    perf->started_ns = sp_clock_ns(CLOCK_MONOTONIC);
    return sp_counters_connect(&perf->counters);
}

static struct sp_error *follow_command(struct sp_backend *backend, pid_t pid, char *const *command,
                                       char ***environment)
{
    (void)command;
    (void)environment;
    struct sp_perf_backend *perf = perf_of(backend);
    if (perf->options.target->kind != SP_TARGET_COMMAND)
        return NULL;
    perf->started_ns = sp_clock_ns(CLOCK_MONOTONIC);
    sp_cpu_clock_start(&perf->cpu_clock, &perf->counters);
    return sp_counters_open(&perf->counters, pid);
}

/* A round merges the rings by time. Each record's room goes back to the kernel once it is used. */

static bool comes_before(const struct sp_ring *a, const struct sp_ring *b)
{
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns;
    return a->kind < b->kind;
}

static void sift_down(struct sp_perf_backend *perf, size_t place)
{
    struct sp_ring **heap = perf->heap, *ring = heap[place];
    while (2 * place + 1 < perf->heap_count) {
        size_t child = 2 * place + 1;
        if (child + 1 < perf->heap_count && comes_before(heap[child + 1], heap[child]))
            child++;
        if (!comes_before(heap[child], ring))
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = ring;
}

static uint64_t time_of(const struct sp_perf_backend *perf, const struct sp_ring *ring)
{
    return ring->time_ns + (uint64_t)perf->host.clock_offset_ns;
}

static bool has_due_record(const struct sp_perf_backend *perf, struct sp_ring *ring)
{
    return sp_ring_peek(ring) && time_of(perf, ring) < perf->before_ns;
}

static void consider_shedding(struct sp_perf_backend *perf)
{
    uint64_t backlog_ns = 0;
    bool overflowed = false;
    for (size_t i = 0; i < perf->heap_count; i++) {
        const struct sp_ring *ring = perf->heap[i];
        if (ring->kind != SP_RING_SAMPLES)
            continue;
        backlog_ns = SP_MAX(backlog_ns, perf->before_ns - time_of(perf, ring));
        overflowed |= ring->overflow_at > ring->tail;
    }
    if (sp_shedding_update(&perf->shedding, perf->before_ns, backlog_ns, overflowed))
        sp_counters_shed(&perf->counters, perf->shedding.is_on);
}

static struct sp_error *begin_round(struct sp_backend *backend, uint64_t before_ns, bool last)
{
    struct sp_perf_backend *perf = perf_of(backend);
    perf->before_ns = before_ns;
    perf->is_last = last;
    perf->saw_sideband = false;
    perf->has_advanced = false;
    perf->heap_count = 0;
    sp_switch_meter_begin(&perf->switch_meter, &perf->counters, &perf->coverage, before_ns);
    SP_FOR_EACH (ring, &perf->host.rings) {
        sp_ring_refresh(ring);
        perf->saw_sideband |= ring->kind == SP_RING_SIDEBAND && ring->head != ring->tail;
        if (has_due_record(perf, ring))
            perf->heap[perf->heap_count++] = ring;
    }
    for (size_t place = perf->heap_count / 2; place--;)
        sift_down(perf, place);
    if (perf->counters.shed_slot && !perf->is_stopped)
        consider_shedding(perf);
    sp_counters_update_scales(&perf->counters, before_ns);
    return NULL;
}

static void release_oldest(struct sp_perf_backend *perf)
{
    struct sp_ring *ring = perf->heap[0];
    ring->previous_ns = time_of(perf, ring);
    sp_ring_release(ring);
    if (!has_due_record(perf, ring))
        perf->heap[0] = perf->heap[--perf->heap_count];
    sift_down(perf, 0);
}

static void complete_gap(struct sp_perf_backend *perf, struct sp_ring *ring)
{
    struct sp_gap_record *gap = &perf->record.gap;
    perf->record.pid = 0;
    perf->record.tid = 0;
    if (gap->reason == SP_GAP_THROTTLED) {
        if (ring->throttled_ns)
            gap->start_ns = ring->throttled_ns;
        else
            perf->record.type = 0;
        ring->throttled_ns = 0;
        return;
    }
    gap->start_ns = SP_MAX(ring->previous_ns, perf->started_ns);
    gap->flags = 0; /* the ring's fullness has told that already */
    if (ring->kind != SP_RING_SAMPLES)
        gap->samples = 0;
    perf->reported_losses += gap->samples;
    if (ring->head - ring->tail < ring->size / 2) /* else it may have overflowed again since */
        ring->was_full = false;
}

/* Sets the record's type to 0 if there is nothing to pass on. */
static struct sp_error *parse_oldest(struct sp_perf_backend *perf, struct sp_ring *ring)
{
    struct sp_record *record = &perf->record;
    uint64_t time_ns = time_of(perf, ring);
    if (!ring->header.type) {
        *record = (struct sp_record){.type = SP_RECORD_GAP,
                                     .time_ns = time_ns,
                                     .gap = {SP_GAP_LOST, SP_GAP_STATE_LOST, time_ns, 0}};
        return NULL;
    }
    if (ring->header.type == PERF_RECORD_THROTTLE && !ring->throttled_ns)
        ring->throttled_ns = time_ns;
    const struct sp_map_entry *entry = sp_map_find(&perf->counters.by_id, ring->event_id);
    if (!entry || ring->header.size < sizeof ring->header)
        return sp_error_new("the ring of CPU %u holds a record of no event of ours", ring->cpu);
    const struct sp_counter_slot *slot =
        &perf->counters.slots[perf->counters.open.items[entry->value].slot];
    struct sp_bytes bytes = sp_ring_record(ring, perf->scratch);
    SP_TRY(sp_perf_record_parse(&slot->layout, bytes, record));
    record->time_ns = time_ns;
    if (record->type == SP_RECORD_SAMPLE) {
        record->sample.cpu = ring->cpu;
        record->sample.weight = sp_multiplexing_scale(&slot->multiplexing, record->sample.weight);
        /* These may come through two threads' counters, which says nothing about an attach. */
        if (slot->attributes.type == PERF_TYPE_TRACEPOINT)
            return sp_tracepoints_translate(&perf->host.tracepoints, &slot->attributes, bytes,
                                            record);
    } else if (record->type == SP_RECORD_EXIT) {
        sp_tracepoints_forget(&perf->host.tracepoints, record->tid);
    } else if (record->type == SP_RECORD_SWITCH) {
        record->context_switch.cpu = ring->cpu;
    } else if (record->type == SP_RECORD_GAP) {
        complete_gap(perf, ring);
    }

    bool is_wait =
        record->type == SP_RECORD_SWITCH ||
        (record->type == SP_RECORD_SAMPLE && record->sample.event == perf->options.event_count);
    bool leave_out = is_wait && !record->tid; /* the idle task's */
    if (record->type && perf->attachment.target)
        SP_TRY(sp_attachment_observe(&perf->attachment, entry->value, record, &leave_out));
    if (leave_out)
        record->type = 0;
    return NULL;
}

/* Why a period would pass on the CPU without a sample, at the point that has been read. */
static void update_cause(struct sp_perf_backend *perf, size_t cpu_place)
{
    struct sp_ring *ring = sp_perf_ring(&perf->host, cpu_place, SP_RING_SAMPLES);
    /* The report of a loss comes after it, and so may lie beyond this round. */
    if (ring->was_full && ring->tail == ring->head) {
        sp_ring_refresh(ring);
        sp_ring_peek(ring);
    }
    bool loss_comes_next = ring->tail < ring->head && ring->header.type == PERF_RECORD_LOST;
    uint32_t *cause = &perf->coverage.cpus.items[cpu_place].cause;
    if (loss_comes_next || (ring->was_full && ring->tail == ring->overflow_at))
        *cause = SP_UNSAMPLED_LOST;
    else if (ring->throttled_ns)
        *cause = SP_UNSAMPLED_THROTTLED;
    else if (!perf->host.sees_kernel)
        *cause = SP_UNSAMPLED_KERNEL;
    else
        *cause = SP_UNSAMPLED_MISSED_TICKS;
}

static struct sp_error *update_coverage(struct sp_perf_backend *perf, const struct sp_ring *ring)
{
    struct sp_record *record = &perf->record;
    if (record->type == SP_RECORD_SAMPLE && record->sample.event + 1 != perf->counters.cpu_slot)
        return NULL;
    /* A switch may be among what is lost, or an exit. */
    if (record->type == SP_RECORD_GAP && ring->kind != SP_RING_SAMPLES)
        sp_coverage_forget_cpu(&perf->coverage, ring->cpu_place);
    return sp_coverage_observe(&perf->coverage, ring->cpu_place, record);
}

static bool sees_switches(const struct sp_perf_backend *perf)
{
    const struct sp_counters *counters = &perf->counters;
    return perf->options.off_cpu ||
           (perf->host.plan.switch_ring && counters->slot_count > counters->needed_slots);
}

static struct sp_error *read_oldest(struct sp_perf_backend *perf)
{
    struct sp_ring *ring = perf->heap[0];
    update_cause(perf, ring->cpu_place);
    SP_TRY(parse_oldest(perf, ring));
    if (perf->coverage.period_ns && sees_switches(perf))
        SP_TRY(update_coverage(perf, ring));
    perf->owes_record = perf->record.type && ring->kind != SP_RING_SWITCHES;
    return NULL;
}

static struct sp_error *advance_coverage(struct sp_perf_backend *perf)
{
    perf->has_advanced = true;
    for (size_t place = 0; place < perf->host.cpus.count; place++)
        update_cause(perf, place);
    SP_TRY(sp_coverage_advance(&perf->coverage, perf->before_ns, perf->is_last));
    if (sp_switch_meter_end(&perf->switch_meter, &perf->coverage) && perf->options.off_cpu) {
        perf->record = (struct sp_record){.type = SP_RECORD_SWITCH_COST,
                                          .time_ns = perf->before_ns,
                                          .switch_cost.cpu_ns = perf->coverage.switch_cost_ns};
        perf->owes_record = true;
    }
    return NULL;
}

/* The kernel reports a loss with the next sample that fits, and there may have been none. Newer
 * kernels also count as lost the ticks that their timer skipped, which no ring ever saw. */
static bool read_unreported_losses(struct sp_perf_backend *perf)
{
    uint64_t lost = sp_counters_lost(&perf->counters), start_ns = UINT64_MAX;
    if (lost <= perf->reported_losses)
        return false;
    uint64_t samples = lost - perf->reported_losses;
    perf->reported_losses = lost;
    SP_FOR_EACH (ring, &perf->host.rings)
        if (ring->was_full)
            start_ns = SP_MIN(start_ns, ring->previous_ns);
    perf->record = (struct sp_record){.type = SP_RECORD_GAP,
                                      .time_ns = perf->before_ns,
                                      .gap = {SP_GAP_LOST, 0, start_ns, samples}};
    if (start_ns == UINT64_MAX) {
        perf->record.type = SP_RECORD_NOTE;
        perf->record.note = (struct sp_note_record){
            SP_SEVERITY_INFO, "missed_ticks", NULL,
            "the kernel's timer was late by whole periods, so these samples were never taken; "
            "lower -F, or use a less busy host",
            samples};
    }
    return true;
}

static struct sp_error *plan_next_round(struct sp_perf_backend *perf)
{
    bool poll = perf->host.sideband_wakes_at_once && perf->saw_sideband;
    if (poll != perf->is_polling_sideband &&
        epoll_ctl(perf->backend.wake_fd, EPOLL_CTL_MOD, perf->sideband_fd,
                  &(struct epoll_event){.events = poll ? 0 : EPOLLIN}))
        return sp_error_os(errno, "epoll_ctl");
    perf->is_polling_sideband = poll;
    uint64_t interval_ns = INTERVAL_WITH_SWITCHES_NS;
    /* If switches woke us, each wake-up could cause the next. */
    if (poll || has_only_python_wait_stacks(perf))
        interval_ns = POLLING_INTERVAL_NS;
    else if (perf->host.sideband_wakes_at_once)
        interval_ns = IDLE_INTERVAL_NS;
    /* The rings fill slowly then, and only the age of their samples tells how late we are. */
    if (perf->shedding.is_on)
        interval_ns = SP_MIN(interval_ns, perf->shedding.ring_ns / 2);
    SP_TRY(sp_attachment_sweep(&perf->attachment));
    uint64_t sweep_ns = perf->attachment.next_sweep_ns;
    if (sweep_ns)
        interval_ns = SP_MIN(interval_ns, sweep_ns - SP_MIN(sweep_ns, perf->before_ns));
    perf->backend.longest_interval_ns = interval_ns;
    return NULL;
}

static struct sp_error *next(struct sp_backend *backend, struct sp_record **record)
{
    struct sp_perf_backend *perf = perf_of(backend);
    for (;;) {
        *record = &perf->unsampled;
        if (sp_coverage_next(&perf->coverage, *record))
            return NULL;
        *record = &perf->record;
        if (perf->owes_record) {
            perf->owes_record = false;
            return NULL;
        }
        if (perf->holds_record)
            release_oldest(perf);
        perf->holds_record = perf->heap_count > 0;
        if (perf->holds_record)
            SP_TRY(read_oldest(perf));
        else if (!perf->has_advanced)
            SP_TRY(advance_coverage(perf));
        else
            break;
    }
    if (perf->is_last && read_unreported_losses(perf))
        return NULL;
    *record = NULL;
    if (perf->is_last)
        return NULL;
    return plan_next_round(perf);
}

/* The kernel writes a switch's record before the thread runs any code of its own. */
static bool has_resumed(struct sp_backend *backend, uint32_t tid)
{
    SP_FOR_EACH (ring, &perf_of(backend)->host.rings)
        if (ring->kind == SP_RING_SIDEBAND && sp_ring_may_hold_switch_in(ring, tid))
            return true;
    return false;
}

static bool cpu_time(struct sp_backend *backend, uint64_t *total_ns)
{
    struct sp_perf_backend *perf = perf_of(backend);
    *total_ns = sp_cpu_clock_read(&perf->cpu_clock, &perf->counters, perf->is_stopped);
    return true;
}

static void stop(struct sp_backend *backend, uint64_t command_cpu_time_ns)
{
    (void)command_cpu_time_ns;
    struct sp_perf_backend *perf = perf_of(backend);
    perf->is_stopped = true;
    sp_counters_disable(&perf->counters);
}

static void destroy(struct sp_backend *backend)
{
    struct sp_perf_backend *perf = perf_of(backend);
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
    .attach = attach,
    .start_sampling = start_sampling,
    .begin_round = begin_round,
    .next = next,
    .has_resumed = has_resumed,
    .cpu_time = cpu_time,
    .stop = stop,
    .destroy = destroy,
};

/* Polling a ring clears its readiness, so these sets need no epoll_wait. */
static struct sp_error *watch_rings(struct sp_perf_backend *perf)
{
    struct epoll_event readable = {.events = EPOLLIN};
    perf->backend.wake_fd = epoll_create1(EPOLL_CLOEXEC);
    perf->sideband_fd = epoll_create1(EPOLL_CLOEXEC);
    if (perf->backend.wake_fd < 0 || perf->sideband_fd < 0 ||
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
    enum sp_target_kind kind = perf->options.target->kind;
    struct sp_error *error = sp_perf_host_probe(&perf->host);
    *refused = error && error->errnum;
    SP_TRY(error);
    if (perf->options.off_cpu)
        sp_perf_host_probe_tracepoints(&perf->host);
    SP_TRY(sp_perf_host_map_rings(&perf->host, &perf->options));
    SP_TRY(sp_counters_init(&perf->counters, &perf->host, &perf->options));
    SP_TRY(sp_coverage_init(&perf->coverage, perf->host.cpus.count,
                            sp_perf_thread_period_ns(&perf->options)));
    perf->backend.traits = (struct sp_backend_traits){
        .name = "perf",
        .stack_size = perf->host.plan.stack_size,
        .has_wait_stacks = perf->options.off_cpu && perf->host.sees_kernel,
        .loses_setuid_programs = kind == SP_TARGET_COMMAND || kind == SP_TARGET_PIDS,
    };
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
