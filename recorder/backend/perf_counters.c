#include "recorder/backend/perf_counters.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "formats/base/clock.h"
#include "recorder/target/proc.h"

enum {
    MOST_READS_AT_ONCE = 1024
};

static struct perf_event_attr common_attributes(const struct sp_counters *counters)
{
    struct perf_event_attr attributes = sp_perf_base_attributes();
    attributes.read_format =
        PERF_FORMAT_TOTAL_TIME_RUNNING | (counters->host->counts_losses ? SP_PERF_FORMAT_LOST : 0);
    attributes.disabled = attributes.enable_on_exec = counters->target_kind == SP_TARGET_COMMAND;
    attributes.inherit =
        counters->target_kind == SP_TARGET_COMMAND || counters->target_kind == SP_TARGET_PIDS;
    return attributes;
}

static struct perf_event_attr sideband_attributes(const struct sp_counters *counters, bool switches)
{
    struct perf_event_attr attributes = common_attributes(counters);
    attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec = 1;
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
    attributes.exclude_kernel = attributes.exclude_hv = !host->sees_kernel;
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

static void add_slot(struct sp_counters *counters, const char *name,
                     struct perf_event_attr attributes)
{
    uint32_t slot = counters->slot_count++;
    counters->slots[slot] = (struct sp_slot){
        name, attributes, sp_perf_layout_of(&attributes, SP_ARCH_HOST, slot ? slot - 1 : 0)};
}

struct sp_error *sp_counters_init(struct sp_counters *counters, const struct sp_perf_host *host,
                                  const struct sp_perf_options *options)
{
    *counters = (struct sp_counters){.host = host,
                                     .target_kind = options->target->kind,
                                     .is_sampling = options->target->kind == SP_TARGET_COMMAND};
    add_slot(counters, "dummy", sideband_attributes(counters, options->off_cpu));
    for (const struct sp_event_choice *event = options->events;
         event < options->events + options->event_count; event++) {
        if (sp_event_is_only_in_kernel(event) && !host->sees_kernel)
            return sp_error_new("%s happen in the kernel, which this user may not sample; run as "
                                "root or with CAP_PERFMON",
                                event->name);
        add_slot(counters, event->name, sample_attributes(counters, event));
    }
    if (options->off_cpu && host->sees_kernel) {
        struct sp_event_choice switches = {
            .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CONTEXT_SWITCHES, .period = 1};
        add_slot(counters, "off-cpu", sample_attributes(counters, &switches));
    }
    return NULL;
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
                                        const struct sp_slot *slot, int errnum)
{
    bool is_hardware = slot->attributes.type != PERF_TYPE_SOFTWARE;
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

static struct sp_error *connect_counter(const struct sp_counters *counters,
                                        const struct sp_counter *counter)
{
    if (ioctl(counter->fd, PERF_EVENT_IOC_SET_OUTPUT,
              counters->host->rings.items[counter->ring].fd))
        return sp_error_os(errno, "cannot direct an event to its ring");
    return NULL;
}

static struct sp_error *open_counter(struct sp_counters *counters, int target,
                                     struct sp_counter counter)
{
    const struct sp_slot *slot = &counters->slots[counter.slot];
    SP_TRY(sp_vector_reserve(&counters->open, 1));
    counter.fd =
        sp_perf_event_open(&slot->attributes, target, counters->host->rings.items[counter.ring].cpu,
                           counters->target_kind == SP_TARGET_CGROUP ? PERF_FLAG_PID_CGROUP : 0);
    if (counter.fd < 0)
        return explain_failure(counters, slot, errno);
    size_t index = counters->open.count++;
    counters->open.items[index] = counter;
    uint64_t id;
    if (ioctl(counter.fd, PERF_EVENT_IOC_ID, &id))
        return sp_error_os(errno, "cannot read an event's ID");
    SP_TRY(sp_map_set(&counters->by_id, id, index));
    return !counter.slot || counters->is_sampling ? connect_counter(counters, &counter) : NULL;
}

struct sp_error *sp_counters_open(struct sp_counters *counters, int target)
{
    size_t first = counters->open.count;
    for (size_t cpu = 0; cpu < counters->host->cpus.count; cpu++)
        for (uint32_t slot = 0; slot < counters->slot_count; slot++) {
            struct sp_counter counter = {
                .slot = slot, .ring = 2 * cpu + !slot, .first_of_target = first};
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
            SP_TRY(connect_counter(counters, counter));
    return NULL;
}

void sp_counters_disable(struct sp_counters *counters)
{
    SP_FOR_EACH (counter, &counters->open)
        if (counter->fd >= 0)
            ioctl(counter->fd, PERF_EVENT_IOC_DISABLE, 0);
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
        total_ns += counter->slot ? 0 : counter->running_ns;
    return total_ns;
}

uint64_t sp_counters_lost(struct sp_counters *counters)
{
    uint64_t lost = 0;
    SP_FOR_EACH (counter, &counters->open)
        if (counter->slot) {
            read_counter(counter);
            lost += counter->lost;
        }
    return lost;
}
