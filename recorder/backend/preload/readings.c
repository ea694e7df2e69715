/* A thread that gets no samples says nothing of its CPU time until it ends, and one without an
 * agent never does. So sp-rec reads their clocks itself, and puts the readings among the messages.
 */
#include <signal.h>

#include "formats/base/clock.h"
#include "recorder/backend/preload/translator.h"
#include "recorder/target/proc.h"

/* Reading a thread takes about a hundredth of this. */
#define INTERVAL_PER_THREAD_NS (2 * SP_NS_PER_MS)
#define LEAST_SEARCH_INTERVAL_NS (40 * SP_NS_PER_MS)

bool sp_read_process_clock(uint32_t pid, uint64_t *clock_ns)
{
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return false;
    *clock_ns = sp_timespec_ns(time);
    return true;
}

static struct sp_error *add_reading(struct sp_translator *translator, struct sp_message header,
                                    uint64_t value, const char *text, uint64_t latest_ns)
{
    struct sp_message *message;
    SP_TRY(
        sp_inbox_add(&translator->inbox, sizeof(struct sp_value_message) + strlen(text), &message));
    header.size = message->size;
    header.time_ns = SP_MIN(sp_clock_ns(CLOCK_MONOTONIC), latest_ns);
    /* Among equal times, the process comes after its threads. */
    header.sequence = header.kind;
    *message = header;
    struct sp_value_message *reading = (void *)message;
    reading->value = value;
    memcpy(reading->text, text, strlen(text) + 1);
    return NULL;
}

static bool is_signal_held_up(uint32_t pid, uint32_t tid, struct sp_buffer *buffer)
{
    static const char label[] = "\nSigPnd:";
    const char *status = sp_proc_read(pid, tid, "status", buffer);
    const char *line = status ? strstr(status, label) : NULL;
    return line && strtoull(line + strlen(label), NULL, 16) & UINT64_C(1) << (SIGURG - 1);
}

static struct sp_error *read_threads(struct sp_translator *translator,
                                     const struct sp_seen_process *process, uint64_t latest_ns)
{
    uint32_t pid = process->pid;
    uint64_t overdue_ns = 2 * sp_fair_weight(&translator->options);
    SP_AUTO_BUFFER struct sp_buffer buffer = {0};
    SP_AUTO(closedir) DIR *threads = sp_open_threads(pid);
    bool has_read_threads = false;
    for (uint32_t tid; (tid = sp_next_task_id(threads));) {
        const char *text = sp_proc_read(pid, tid, "schedstat", &buffer);
        uint64_t clock_ns = text ? strtoull(text, NULL, 10) : 0;
        if (!clock_ns)
            continue;
        has_read_threads = true;
        const struct sp_seen_thread *thread = sp_map_pointer(&process->threads, tid);
        struct sp_message header = {SP_MESSAGE_THREAD_READING, .pid = pid, .tid = tid};
        if (thread && (thread->is_blocked || clock_ns > thread->clock_ns + overdue_ns) &&
            is_signal_held_up(pid, tid, &buffer))
            header.kind = SP_MESSAGE_BLOCKED_READING;
        SP_TRY(add_reading(translator, header, clock_ns, "", latest_ns));
    }
    /* Without the threads' clocks, their next samples would count the same time again. */
    if (!has_read_threads && !process->is_unseen)
        return NULL;
    struct sp_message header = {SP_MESSAGE_PROCESS_READING, .pid = pid, .tid = pid};
    return add_reading(translator, header, process->polled_cpu_time_ns, "", latest_ns);
}

struct sp_error *sp_read_silent_threads(struct sp_translator *translator, uint64_t before_ns,
                                        bool last)
{
    uint64_t overdue_ns = 2 * sp_fair_weight(&translator->options);
    if (!translator->options.timer_period_ns)
        return NULL;
    SP_MAP_FOR_EACH (entry, &translator->processes) {
        struct sp_seen_process *process = entry->pointer;
        if (process->gone_ns || process->has_exited || !process->threads.count)
            continue;
        bool is_due =
            process->polled_cpu_time_ns > process->counted_ns + overdue_ns &&
            before_ns - process->read_ns > process->threads.count * INTERVAL_PER_THREAD_NS;
        if (!is_due && !last)
            continue;
        process->read_ns = before_ns;
        SP_TRY(read_threads(translator, process, last ? before_ns - 1 : UINT64_MAX));
    }
    return NULL;
}

static struct sp_error *find_children_of(struct sp_translator *translator, uint32_t pid,
                                         uint32_t tid)
{
    SP_AUTO_BUFFER struct sp_buffer buffer = {0};
    char *list = sp_proc_read(pid, tid, "children", &buffer);
    for (uint32_t child; list && (child = strtoul(list, &list, 10));) {
        uint64_t clock_ns;
        struct sp_task_status status;
        /* One that has hardly begun may be about to speak. */
        if (sp_map_find(&translator->processes, child) ||
            !sp_read_process_clock(child, &clock_ns) ||
            clock_ns < sp_fair_weight(&translator->options) ||
            !sp_proc_task_status(child, child, &status))
            continue;
        struct sp_message header = {SP_MESSAGE_FOUND_CHILD, .pid = pid, .tid = tid};
        SP_TRY(add_reading(translator, header, child, status.name, UINT64_MAX));
    }
    return NULL;
}

struct sp_error *sp_find_silent_children(struct sp_translator *translator, uint64_t before_ns)
{
    if (!translator->options.timer_period_ns || before_ns < translator->next_search_ns)
        return NULL;
    uint64_t interval_ns = 0;
    SP_MAP_FOR_EACH (entry, &translator->processes) {
        const struct sp_seen_process *process = entry->pointer;
        if (process->has_exited)
            continue;
        SP_MAP_FOR_EACH (thread, &process->threads)
            SP_TRY(find_children_of(translator, process->pid, thread->key));
        interval_ns += process->threads.count * INTERVAL_PER_THREAD_NS;
    }
    translator->next_search_ns = before_ns + SP_MAX(interval_ns, LEAST_SEARCH_INTERVAL_NS);
    return NULL;
}
