#include "recorder/backend/perf/host.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "formats/base/clock.h"
#include "recorder/backend/perf/build_ids.h"
#include "recorder/backend/perf/refusal.h"
#include "recorder/target/proc.h"

enum {
    /* What to plan for where the rate is the program's: waits, and events with a period. */
    ASSUMED_EVENT_RATE = 8000,
    SHARE_OF_MEMORY = 32, /* the rings take at most one part in this many */
    DEFAULT_MLOCK_KB = 516,
};

struct perf_event_attr sp_perf_base_attributes(void)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = SP_RING_SAMPLE_TYPE,
        .sample_id_all = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

int sp_perf_event_open(const struct perf_event_attr *attributes, int target, uint32_t cpu,
                       unsigned long flags)
{
    struct perf_event_attr copy = *attributes; /* the kernel may write to it */
    return (int)syscall(SYS_perf_event_open, &copy, target, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
}

uint64_t sp_raise_descriptor_limit(uint64_t needed)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max >= needed || setrlimit(RLIMIT_NOFILE, &(struct rlimit){needed, needed}))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

/* 0 if the event opens, else errno. */
static int try_event(const struct sp_perf_host *host, struct perf_event_attr attributes)
{
    attributes.disabled = 1;
    SP_AUTO_CLOSE int fd = sp_perf_event_open(&attributes, 0, host->cpus.items[0], 0);
    if (fd < 0)
        return errno;
    return 0;
}

static struct sp_error *find_cpus(struct sp_perf_host *host)
{
    char list[4096];
    if (sp_read_small_file("/sys/devices/system/cpu/online", list, sizeof list))
        SP_TRY(sp_parse_cpu_list(list, &host->cpus));
    long configured = host->cpus.count ? 0 : SP_MAX(sysconf(_SC_NPROCESSORS_CONF), 1);
    for (uint32_t cpu = 0; cpu < configured; cpu++)
        SP_TRY(sp_vector_push(&host->cpus, cpu));

    /* `offline` also lists the sockets that a virtual machine could be given. */
    SP_AUTO_VECTOR struct sp_cpus present = {0};
    if (sp_read_small_file("/sys/devices/system/cpu/present", list, sizeof list))
        SP_TRY(sp_parse_cpu_list(list, &present));
    if (present.count > host->cpus.count &&
        sp_read_small_file("/sys/devices/system/cpu/offline", host->offline_cpus,
                           sizeof host->offline_cpus))
        host->offline_cpus[strcspn(host->offline_cpus, "\n")] = '\0';
    return NULL;
}

static int64_t read_clock_offset(void)
{
    char text[256], *rest;
    if (!sp_read_small_file("/proc/self/timens_offsets", text, sizeof text))
        return 0;
    const char *line = strstr(text, "monotonic");
    if (!line)
        return 0;
    int64_t seconds = strtoll(line + strlen("monotonic"), &rest, 10);
    return seconds * (int64_t)SP_NS_PER_SECOND + strtoll(rest, NULL, 10);
}

struct sp_error *sp_perf_host_probe(struct sp_perf_host *host)
{
    SP_TRY(find_cpus(host));
    const struct perf_event_attr base = sp_perf_base_attributes();
    int errnum = try_event(host, base);
    if (errnum)
        return sp_perf_explain_refusal(errnum);

    struct perf_event_attr with_kernel = base, with_losses = base;
    with_kernel.exclude_kernel = 0;
    with_losses.read_format = SP_PERF_FORMAT_LOST;
    host->sees_kernel = !try_event(host, with_kernel);
    host->has_build_ids = sp_perf_build_ids_are_safe();
    host->counts_losses = !try_event(host, with_losses);
    host->highest_frequency =
        (uint64_t)sp_kernel_setting("perf_event_max_sample_rate", SP_MAX_FREQUENCY);
    host->clock_offset_ns = read_clock_offset();
    struct rlimit real_time = {0};
    getrlimit(RLIMIT_RTPRIO, &real_time);
    host->may_starve = !sp_has_capability(CAP_SYS_NICE) && !real_time.rlim_cur;
    return NULL;
}

void sp_perf_host_probe_tracepoints(struct sp_perf_host *host)
{
    if (!host->sees_kernel || !sp_tracepoints_find(&host->tracepoints))
        return;
    struct perf_event_attr attributes = sp_perf_base_attributes();
    attributes.type = PERF_TYPE_TRACEPOINT;
    attributes.config = host->tracepoints.ids[SP_TRACEPOINT_WAKING];
    attributes.exclude_kernel = 0;
    attributes.sample_type |= PERF_SAMPLE_RAW;
    host->tracepoints.are_usable = !try_event(host, attributes);
}

static void unmap_rings(struct sp_perf_host *host)
{
    SP_FOR_EACH (ring, &host->rings) {
        if (ring->control)
            munmap(ring->control, ring->size + (size_t)getpagesize());
        close(ring->fd);
    }
    host->rings.count = 0;
}

static struct sp_error *map_ring(struct sp_perf_host *host, size_t cpu_place,
                                 enum sp_ring_kind kind, size_t size)
{
    uint32_t cpu = host->cpus.items[cpu_place];
    struct perf_event_attr attributes = sp_perf_base_attributes();
    attributes.disabled = 1;
    attributes.watermark = 1;
    if (kind == SP_RING_SAMPLES)
        attributes.wakeup_watermark = host->plan.wake_bytes;
    else if (kind == SP_RING_SIDEBAND && host->sideband_wakes_at_once)
        attributes.wakeup_watermark = 1;
    else
        attributes.wakeup_watermark = size / 4;
    SP_TRY(sp_vector_reserve(&host->rings, 1));
    int fd = sp_perf_event_open(&attributes, 0, cpu, 0);
    if (fd < 0)
        return sp_perf_explain_refusal(errno);
    struct sp_ring *ring = &host->rings.items[host->rings.count++];
    *ring =
        (struct sp_ring){.fd = fd, .cpu = cpu, .cpu_place = cpu_place, .kind = kind, .size = size};

    size_t page_size = (size_t)getpagesize();
    uint8_t *pages = mmap(NULL, page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED)
        return sp_error_os(errno, "cannot map a ring of %zu KiB", size >> 10);
    ring->control = (struct perf_event_mmap_page *)pages;
    ring->data = pages + page_size;
    return NULL;
}

static struct sp_error *map_planned_rings(struct sp_perf_host *host)
{
    const struct sp_ring_plan *plan = &host->plan;
    for (size_t place = 0; place < host->cpus.count; place++) {
        SP_TRY(map_ring(host, place, SP_RING_SAMPLES, plan->sample_ring));
        SP_TRY(map_ring(host, place, SP_RING_SIDEBAND, plan->sideband_ring));
        if (plan->switch_ring)
            SP_TRY(map_ring(host, place, SP_RING_SWITCHES, plan->switch_ring));
    }
    return NULL;
}

uint64_t sp_perf_thread_period_ns(const struct sp_perf_options *options)
{
    enum sp_target_kind kind = options->target->kind;
    if (kind != SP_TARGET_COMMAND && kind != SP_TARGET_PIDS)
        return 0;
    for (const struct sp_event_choice *event = options->events;
         event < options->events + options->event_count; event++) {
        if (sp_event_is_cpu(event))
            return event->period ? event->period : SP_NS_PER_SECOND / event->frequency;
    }
    return 0;
}

static uint64_t expected_rate(const struct sp_perf_options *options, bool wait_stacks)
{
    uint64_t rate = wait_stacks ? ASSUMED_EVENT_RATE : 0;
    for (const struct sp_event_choice *event = options->events;
         event < options->events + options->event_count; event++) {
        if (event->frequency)
            rate += event->frequency;
        else if (sp_event_is_cpu(event))
            rate += SP_NS_PER_SECOND / event->period;
        else
            rate += ASSUMED_EVENT_RATE;
    }
    return rate;
}

/* What a user without CAP_IPC_LOCK may lock, if no other recording of theirs has taken some. */
static uint64_t allowance(uint64_t cpus)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    uint64_t per_cpu = (uint64_t)sp_kernel_setting("perf_event_mlock_kb", DEFAULT_MLOCK_KB) << 10;
    return per_cpu * cpus + SP_MIN(limit.rlim_cur, UINT64_MAX / 2);
}

struct sp_error *sp_perf_host_map_rings(struct sp_perf_host *host,
                                        const struct sp_perf_options *options)
{
    uint64_t cpus = host->cpus.count, page_size = (uint64_t)getpagesize();
    uint64_t allowed = allowance(cpus);
    struct sp_ring_request request = {
        .cpus = cpus,
        .page_size = page_size,
        .budget = (uint64_t)sysconf(_SC_PHYS_PAGES) * page_size / SHARE_OF_MEMORY,
        .samples_per_second = expected_rate(options, options->off_cpu && host->sees_kernel),
        .stack_size = options->stack_size,
        .waits = options->off_cpu,
        .switch_ring = !options->off_cpu && sp_perf_thread_period_ns(options),
        .may_batch = !host->may_starve && !options->off_cpu && options->event_count == 1 &&
                     sp_event_is_cpu(options->events),
    };
    if (!sp_has_capability(CAP_IPC_LOCK) && sp_kernel_setting("perf_event_paranoid", 0) >= 0)
        request.budget = SP_MIN(request.budget, allowed);
    host->sideband_wakes_at_once = !options->off_cpu;
    sp_raise_descriptor_limit(
        sp_plan_descriptors(cpus, 1, options->event_count + 3 + SP_TRACEPOINT_COUNT));

    while (sp_plan_rings(&request, &host->plan)) {
        if (options->python)
            host->plan.wake_bytes = 1;
        struct sp_error *error = map_planned_rings(host);
        if (!error || (error->errnum != EPERM && error->errnum != ENOMEM))
            return error;
        sp_error_destroy(error);
        unmap_rings(host);
        request.budget = SP_MIN(allowed, host->plan.locked * 3 / 4);
    }
    return sp_error_new("cannot lock memory for even the smallest rings on %" PRIu64
                        " CPUs; raise `ulimit -l` or kernel.perf_event_mlock_kb, or end this "
                        "user's other recordings",
                        cpus);
}

void sp_perf_host_free(struct sp_perf_host *host)
{
    unmap_rings(host);
    sp_vector_free(&host->rings);
    sp_vector_free(&host->cpus);
    sp_tracepoints_free(&host->tracepoints);
}
