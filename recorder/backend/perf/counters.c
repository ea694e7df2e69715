#include "recorder/backend/perf/counters.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "formats/base/clock.h"
#include "recorder/target/proc.h"

#define SHORTEST_SCALING_INTERVAL_NS (100 * SP_NS_PER_MS)
#define SCALING_INTERVAL_NS_PER_COUNTER 200000

enum {
    MOST_READS_AT_ONCE = 1024
};

static struct perf_event_attr common_attributes(const struct sp_counters *counters)
{
    struct perf_event_attr attributes = sp_perf_base_attributes();
    attributes.read_format =
        PERF_FORMAT_TOTAL_TIME_RUNNING | (counters->host->counts_losses ? SP_PERF_FORMAT_LOST : 0);
    attributes.disabled = counters->target_kind == SP_TARGET_COMMAND;
    attributes.enable_on_exec = attributes.disabled;
    attributes.inherit =
        counters->target_kind == SP_TARGET_COMMAND || counters->target_kind == SP_TARGET_PIDS;
    return attributes;
}

static struct perf_event_attr sideband_attributes(const struct sp_counters *counters, bool switches)
{
    struct perf_event_attr attributes = common_attributes(counters);
    attributes.mmap = 1;
    attributes.mmap2 = 1;
    attributes.comm = 1;
    attributes.comm_exec = 1;
    attributes.task = 1;
    attributes.build_id = counters->host->has_build_ids;
    attributes.context_switch = switches;
    return attributes;
}

static struct perf_event_attr sample_attributes(const struct sp_counters *counters,
                                                const struct sp_event_choice *event)
{
    const struct sp_perf_host *host = counters->host;
    struct perf_event_attr attributes = common_attributes(counters);
    attributes.type = event->type;
    attributes.config = event->config;
    attributes.exclude_kernel = !host->sees_kernel;
    attributes.exclude_hv = !host->sees_kernel;
    attributes.exclude_callchain_kernel = !host->sees_kernel;
    attributes.exclude_idle = counters->target_kind == SP_TARGET_ALL && sp_event_is_cpu(event);
    attributes.sample_type |= PERF_SAMPLE_CALLCHAIN;
    attributes.sample_regs_user = sp_perf_register_mask(SP_ARCH_HOST);
    if (attributes.sample_regs_user) {
        attributes.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attributes.sample_stack_user = host->plan.stack_size;
    }
    /* With PERF_SAMPLE_PERIOD, software events ignore a fixed period. */
    if (event->period) {
        attributes.sample_period = event->period;
    } else if (sp_event_is_cpu(event)) {
        attributes.sample_period = SP_NS_PER_SECOND / event->frequency;
    } else {
        attributes.freq = 1;
        attributes.sample_freq = SP_MIN(event->frequency, host->highest_frequency);
        attributes.sample_type |= PERF_SAMPLE_PERIOD;
    }
    return attributes;
}

/* Software events cannot sample SVE's vector length. Nearly every program keeps the one that it
 * inherits, which is also ours. 0 without SVE. */
static uint64_t own_vector_words(void)
{
    int setting = SP_ARCH_HOST == SP_ARCH_AARCH64 ? prctl(PR_SVE_GET_VL) : -1;
    return setting < 0 ? 0 : (setting & PR_SVE_VL_LEN_MASK) / sizeof(uint64_t);
}

static void add_slot(struct sp_counters *counters, const char *name,
                     struct perf_event_attr attributes, enum sp_ring_kind ring, uint32_t event)
{
    counters->slots[counters->slot_count++] =
        (struct sp_counter_slot){.name = name,
                                 .attributes = attributes,
                                 .layout = sp_perf_layout_of(&attributes, SP_ARCH_HOST, event),
                                 .ring = ring};
    counters->slots[counters->slot_count - 1].layout.assumed_vg = own_vector_words();
}

static void add_event_slot(struct sp_counters *counters, const char *name,
                           const struct sp_event_choice *event)
{
    add_slot(counters, name, sample_attributes(counters, event), SP_RING_SAMPLES,
             counters->slot_count - 1);
}

static struct perf_event_attr tracepoint_attributes(const struct sp_counters *counters,
                                                    enum sp_tracepoint tracepoint, bool with_stack)
{
    static const struct sp_event_choice every_one = {.type = PERF_TYPE_TRACEPOINT, .period = 1};
    struct perf_event_attr attributes = sample_attributes(counters, &every_one);
    attributes.config = counters->host->tracepoints.ids[tracepoint];
    if (!with_stack) {
        attributes.sample_type = SP_RING_SAMPLE_TYPE;
        attributes.sample_regs_user = 0;
        attributes.sample_stack_user = 0;
    }
    attributes.sample_type |= PERF_SAMPLE_RAW;
    return attributes;
}

/* A wake-up that is withdrawn unseen could be taken for the end of the next wait. So sched_wakeup
 * is opened first, and goes with the switches, where a loss ends every wait. */
static void add_wakeup_slots(struct sp_counters *counters, bool with_stacks)
{
    add_slot(counters, "sched_wakeup", tracepoint_attributes(counters, SP_TRACEPOINT_WAKEUP, false),
             SP_RING_SIDEBAND, 0);
    add_slot(counters, "sched_waking",
             tracepoint_attributes(counters, SP_TRACEPOINT_WAKING, with_stacks), SP_RING_SAMPLES,
             counters->event_count);
    if (counters->host->tracepoints.in_pid_namespace)
        add_slot(counters, "sched_switch",
                 tracepoint_attributes(counters, SP_TRACEPOINT_SWITCH, false), SP_RING_SIDEBAND, 0);
}

static void add_optional_slots(struct sp_counters *counters, const struct sp_perf_options *options)
{
    const struct sp_perf_host *host = counters->host;
    if (host->plan.switch_ring) {
        struct perf_event_attr attributes = common_attributes(counters);
        attributes.context_switch = 1;
        add_slot(counters, "context switches", attributes, SP_RING_SWITCHES, 0);
    }
    if (host->may_starve && host->plan.shed_stack_size && sp_perf_thread_period_ns(options)) {
        const struct sp_counter_slot *whole = &counters->slots[counters->cpu_slot];
        struct perf_event_attr attributes = whole->attributes;
        attributes.sample_stack_user = host->plan.shed_stack_size;
        attributes.disabled = 1;
        attributes.enable_on_exec = 0;
        counters->shed_slot = counters->slot_count;
        add_slot(counters, whole->name, attributes, SP_RING_SAMPLES, whole->layout.event);
    }
}

struct sp_error *sp_counters_init(struct sp_counters *counters, const struct sp_perf_host *host,
                                  const struct sp_perf_options *options)
{
    *counters = (struct sp_counters){.host = host,
                                     .target_kind = options->target->kind,
                                     .is_sampling = options->target->kind == SP_TARGET_COMMAND};
    add_slot(counters, "dummy", sideband_attributes(counters, options->off_cpu), SP_RING_SIDEBAND,
             0);
    for (const struct sp_event_choice *event = options->events;
         event < options->events + options->event_count; event++) {
        if (sp_event_is_only_in_kernel(event) && !host->sees_kernel)
            return sp_error_new("%s happen in the kernel, which this user may not sample; run as "
                                "root or with CAP_PERFMON",
                                event->name);
        if (sp_event_is_cpu(event))
            counters->cpu_slot = counters->slot_count;
        add_event_slot(counters, event->name, event);
    }
    if (options->off_cpu && host->sees_kernel) {
        struct sp_event_choice switches = {.type = PERF_TYPE_SOFTWARE,
                                           .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                                           .period = SP_MAX(options->wait_period, 1)};
        add_event_slot(counters, "off-cpu", &switches);
    }
    counters->event_count = counters->slot_count - 1;
    if (host->tracepoints.are_usable)
        add_wakeup_slots(counters, options->wait_period == 1);
    counters->needed_slots = counters->slot_count;
    add_optional_slots(counters, options);
    return NULL;
}

bool sp_counters_drop_optional_slot(struct sp_counters *counters)
{
    if (counters->slot_count == counters->needed_slots)
        return false;
    counters->slot_count--;
    counters->shed_slot = 0;
    return true;
}

static void close_from(struct sp_counters *counters, size_t first)
{
    for (; counters->open.count > first; counters->open.count--)
        sp_close_at_scope_end(&counters->open.items[counters->open.count - 1].fd);
}

void sp_counters_free(struct sp_counters *counters)
{
    close_from(counters, 0);
    sp_vector_free(&counters->open);
    sp_map_free(&counters->by_id);
}

static struct sp_error *explain_failure(const struct sp_counters *counters,
                                        const struct sp_counter_slot *slot, int errnum)
{
    bool is_hardware = slot->attributes.type == PERF_TYPE_HARDWARE;
    if (is_hardware && (errnum == ENOENT || errnum == EOPNOTSUPP || errnum == EINVAL))
        return sp_error_new("this machine has no hardware counter that can sample %s, as most "
                            "virtual machines have none; use -e cpu",
                            slot->name);
    struct sp_error *error = slot == counters->slots
                                 ? sp_error_os(errnum, "perf_event_open")
                                 : sp_error_os(errnum, "perf_event_open for %s", slot->name);
    if (errnum == EMFILE || errnum == ENFILE)
        return sp_error_remedy(error, "raise `ulimit -Hn`");
    if (errnum == ENOENT && counters->target_kind == SP_TARGET_CGROUP)
        return sp_error_remedy(error, "give a cgroup of the hierarchy that has the perf_event "
                                      "controller, usually cgroup v2");
    if (errnum != EACCES && errnum != EPERM)
        return error;
    if (slot->attributes.inherit)
        return sp_error_remedy(error, "the process is another user's, or is not dumpable: run "
                                      "as its user, or as root");
    return sp_error_remedy(error,
                           "--cgroup and -a need root, CAP_PERFMON, or "
                           "kernel.perf_event_paranoid at most 0, and it is %ld",
                           sp_kernel_setting("perf_event_paranoid", 2));
}

static struct sp_error *connect_counter(const struct sp_counter *counter)
{
    if (ioctl(counter->fd, PERF_EVENT_IOC_SET_OUTPUT, counter->ring->fd))
        return sp_error_os(errno, "cannot direct an event to its ring");
    return NULL;
}

static struct sp_error *open_counter(struct sp_counters *counters, int target,
                                     struct sp_counter counter)
{
    const struct sp_counter_slot *slot = &counters->slots[counter.slot];
    SP_TRY(sp_vector_reserve(&counters->open, 1));
    counter.fd =
        sp_perf_event_open(&slot->attributes, target, counter.ring->cpu,
                           counters->target_kind == SP_TARGET_CGROUP ? PERF_FLAG_PID_CGROUP : 0);
    if (counter.fd < 0)
        return explain_failure(counters, slot, errno);
    size_t index = counters->open.count++;
    counters->open.items[index] = counter;
    uint64_t id;
    if (ioctl(counter.fd, PERF_EVENT_IOC_ID, &id))
        return sp_error_os(errno, "cannot read an event's ID");
    SP_TRY(sp_map_set(&counters->by_id, id, index));
    if (!counter.slot || counters->is_sampling)
        return connect_counter(&counter);
    return NULL;
}

struct sp_error *sp_counters_open(struct sp_counters *counters, int target)
{
    size_t first = counters->open.count;
    for (size_t cpu = 0; cpu < counters->host->cpus.count; cpu++)
        for (uint32_t slot = 0; slot < counters->slot_count; slot++) {
            struct sp_counter counter = {
                .slot = slot,
                .ring = sp_perf_ring(counters->host, cpu, counters->slots[slot].ring),
                .first_of_target = first};
            struct sp_error *error = open_counter(counters, target, counter);
            if (!error)
                continue;
            /* Their records may be in the rings already, so they keep their places. */
            if (counters->open.count > first)
                sp_counters_close_through(counters, counters->open.count - 1);
            return error;
        }
    return NULL;
}

struct sp_error *sp_counters_connect(struct sp_counters *counters)
{
    counters->is_sampling = true;
    SP_FOR_EACH (counter, &counters->open)
        if (counter->slot && counter->fd >= 0)
            SP_TRY(connect_counter(counter));
    return NULL;
}

void sp_counters_disable(struct sp_counters *counters)
{
    SP_FOR_EACH (counter, &counters->open)
        if (counter->fd >= 0)
            ioctl(counter->fd, PERF_EVENT_IOC_DISABLE, 0);
}

void sp_counters_shed(struct sp_counters *counters, bool shed)
{
    uint32_t on = shed ? counters->shed_slot : counters->cpu_slot;
    uint32_t off = shed ? counters->cpu_slot : counters->shed_slot;
    SP_FOR_EACH (counter, &counters->open) {
        if (counter->fd >= 0 && counter->slot == on)
            ioctl(counter->fd, PERF_EVENT_IOC_ENABLE, 0);
        else if (counter->fd >= 0 && counter->slot == off)
            ioctl(counter->fd, PERF_EVENT_IOC_DISABLE, 0);
    }
}

void sp_counters_close_through(struct sp_counters *counters, size_t index)
{
    struct sp_counter *all = counters->open.items;
    for (struct sp_counter *counter = all + all[index].first_of_target; counter <= all + index;
         counter++) {
        sp_close_at_scope_end(&counter->fd);
        counter->fd = -1;
        counter->running_ns = 0;
    }
}

static void read_counter(struct sp_counter *counter)
{
    struct {
        uint64_t value, running_ns, lost;
    } reading = {0};
    if (counter->fd >= 0 && read(counter->fd, &reading, sizeof reading) > 0) {
        counter->running_ns = reading.running_ns;
        counter->lost = reading.lost;
    }
}

uint64_t sp_counters_running_ns(struct sp_counters *counters, bool exact)
{
    size_t count = counters->open.count;
    for (size_t seen = 0, reads = 0; seen < count && (exact || reads < MOST_READS_AT_ONCE);
         seen++) {
        struct sp_counter *counter = &counters->open.items[counters->next_to_read++ % count];
        if (!counter->slot) {
            read_counter(counter);
            reads++;
        }
    }
    uint64_t total_ns = 0;
    SP_FOR_EACH (counter, &counters->open)
        if (!counter->slot)
            total_ns += counter->running_ns;
    return total_ns;
}

static uint64_t read_running_ns(struct sp_counters *counters, uint32_t slot)
{
    uint64_t total_ns = 0;
    SP_FOR_EACH (counter, &counters->open) {
        if (counter->slot == slot) {
            read_counter(counter);
            total_ns += counter->running_ns;
        }
    }
    return total_ns;
}

/* A counter's own "time enabled" goes on while its task runs on other CPUs, so the sideband's
 * running time stands in for it. */
void sp_counters_update_scales(struct sp_counters *counters, uint64_t now_ns)
{
    if (now_ns < counters->next_scaling_ns)
        return;
    counters->next_scaling_ns = UINT64_MAX;
    for (uint32_t number = 1; number <= counters->event_count; number++) {
        struct sp_counter_slot *slot = &counters->slots[number];
        if (slot->attributes.type == PERF_TYPE_SOFTWARE)
            continue;
        uint64_t counted_ns = read_running_ns(counters, number);
        sp_multiplexing_update(&slot->multiplexing, read_running_ns(counters, 0), counted_ns);
        uint64_t interval_ns = SP_MAX(SHORTEST_SCALING_INTERVAL_NS,
                                      counters->open.count * SCALING_INTERVAL_NS_PER_COUNTER);
        counters->next_scaling_ns = slot->multiplexing.counted_ns ? now_ns + interval_ns : now_ns;
    }
}

uint64_t sp_counters_lost(struct sp_counters *counters)
{
    uint64_t lost = 0;
    SP_FOR_EACH (counter, &counters->open)
        if (counters->slots[counter->slot].ring == SP_RING_SAMPLES) {
            read_counter(counter);
            lost += counter->lost;
        }
    return lost;
}
