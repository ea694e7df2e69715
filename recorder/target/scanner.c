#include "recorder/target/scanner.h"

#include "formats/base/clock.h"
#include "recorder/target/snapshot.h"

/* Tasks can leave without an EXIT, such as by moving to another cgroup. */
#define THREAD_CHECK_INTERVAL_NS (10 * SP_NS_PER_SECOND)

enum {
    /* A reading of every process is followed by this many times its length without one. */
    REST_FACTOR = 8,
};

struct sp_scanner {
    struct sp_scanner_options options;
    struct sp_tracker *tracker;
    struct sp_sink *sink;
    struct sp_map wanted;                   /* pid to the parts to read after this round */
    SP_VECTOR(struct sp_snapshot) readings; /* by time; those before `next` are used up */
    size_t next;
    bool state_is_lost;
    uint64_t stale_until_ns, resting_until_ns, thread_check_ns;
    uint32_t unreadable_pid; /* the last unknown process that /proc did not show */
};

struct sp_error *sp_scanner_create(const struct sp_scanner_options *options,
                                   struct sp_tracker *tracker, struct sp_sink *sink,
                                   struct sp_scanner **scanner)
{
    SP_TRY_ALLOC(*scanner = malloc(sizeof **scanner));
    **scanner = (struct sp_scanner){
        .options = *options,
        .tracker = tracker,
        .sink = sink,
        .thread_check_ns = sp_clock_ns(CLOCK_MONOTONIC) + THREAD_CHECK_INTERVAL_NS,
    };
    return NULL;
}

void sp_scanner_destroy(struct sp_scanner *scanner)
{
    if (!scanner)
        return;
    SP_FOR_EACH (reading, &scanner->readings)
        sp_snapshot_free(reading);
    sp_vector_free(&scanner->readings);
    sp_map_free(&scanner->wanted);
    free(scanner);
}

static struct sp_error *state_now(struct sp_scanner *scanner,
                                  const struct sp_scanner_options *options, uint32_t pid,
                                  uint64_t time_ns)
{
    __attribute__((cleanup(sp_snapshot_free))) struct sp_snapshot snapshot = {0};
    SP_TRY(sp_snapshot_take(pid, SP_SNAPSHOT_WHOLE, &snapshot));
    snapshot.time_ns = time_ns;
    return sp_snapshot_state(&snapshot, options, scanner->tracker, scanner->sink);
}

struct sp_error *sp_scanner_add_process(struct sp_scanner *scanner, uint32_t pid, uint64_t time_ns)
{
    return state_now(scanner, &scanner->options, pid, time_ns);
}

static struct sp_error *want(struct sp_scanner *scanner, uint32_t pid, unsigned parts)
{
    struct sp_map_entry *entry = sp_map_insert(&scanner->wanted, pid);
    SP_TRY_ALLOC(entry);
    entry->value |= parts;
    return NULL;
}

static struct sp_error *state_due_readings(struct sp_scanner *scanner, uint64_t time_ns)
{
    while (scanner->next < scanner->readings.count &&
           scanner->readings.items[scanner->next].time_ns <= time_ns) {
        struct sp_snapshot *reading = &scanner->readings.items[scanner->next++];
        /* One that has ended since must not come back. */
        if (sp_tracker_process(scanner->tracker, reading->pid))
            SP_TRY(sp_snapshot_state(reading, &scanner->options, scanner->tracker, scanner->sink));
        sp_snapshot_free(reading);
    }
    return NULL;
}

static struct sp_error *add_thread(struct sp_scanner *scanner, const struct sp_record *record)
{
    struct sp_task_status status;
    if (!sp_proc_task_status(record->pid, record->tid, &status) || sp_task_has_ended(&status))
        return NULL;
    struct sp_record thread = {.type = SP_RECORD_LIVE_THREAD,
                               .pid = record->pid,
                               .tid = record->tid,
                               .time_ns = record->time_ns,
                               .task = {.start_ns = record->time_ns, .name = status.name}};
    return scanner->sink->take(scanner->sink, &thread);
}

struct sp_error *sp_scanner_prepare(struct sp_scanner *scanner, const struct sp_record *record)
{
    SP_TRY(state_due_readings(scanner, record->time_ns));
    bool is_sample = record->type == SP_RECORD_SAMPLE;
    if (!is_sample && record->type != SP_RECORD_FORK && record->type != SP_RECORD_MAP &&
        record->type != SP_RECORD_THREAD_NAME)
        return NULL;
    uint32_t pid = record->type == SP_RECORD_FORK ? record->task.parent_pid : record->pid;
    const struct sp_tracked_process *process = sp_tracker_process(scanner->tracker, pid);
    /* A sample without a stack may be of a task that is past its EXIT. */
    bool may_be_exiting = is_sample && record->sample.register_mask && !record->sample.stack.size;
    if (!pid || may_be_exiting)
        return NULL;
    if (process && is_sample && record->tid && !sp_map_find(&process->threads, record->tid))
        return add_thread(scanner, record);
    if (process)
        return NULL;
    bool is_our_command = pid == (uint32_t)getppid() && record->pid != pid;
    if (pid == scanner->unreadable_pid || is_our_command)
        return NULL;
    /* Whether its threads are blocked now says nothing about the record's time. */
    struct sp_scanner_options options = scanner->options;
    options.waits = false;
    SP_TRY(state_now(scanner, &options, pid, record->time_ns));
    if (!sp_tracker_process(scanner->tracker, pid))
        scanner->unreadable_pid = pid;
    return NULL;
}

struct sp_error *sp_scanner_observe(struct sp_scanner *scanner, const struct sp_record *record)
{
    if (record->type == SP_RECORD_GAP && record->gap.flags & SP_GAP_STATE_LOST)
        scanner->state_is_lost = true;
    bool is_new_process = record->type == SP_RECORD_FORK && record->pid != record->task.parent_pid;
    if (is_new_process && record->time_ns < scanner->stale_until_ns)
        return want(scanner, record->pid, SP_SNAPSHOT_WHOLE);
    /* At EXEC the arguments are not in place yet. They are by the time of the vdso's MAP. */
    if (!is_new_process && record->type != SP_RECORD_EXEC && record->type != SP_RECORD_MAP)
        return NULL;
    const struct sp_tracked_process *process = sp_tracker_process(scanner->tracker, record->pid);
    if (process && !process->command)
        return want(scanner, record->pid, SP_SNAPSHOT_COMMAND);
    return NULL;
}

static struct sp_error *read_wanted(struct sp_scanner *scanner)
{
    if (scanner->next) {
        scanner->readings.count -= scanner->next;
        memmove(scanner->readings.items, scanner->readings.items + scanner->next,
                scanner->readings.count * sizeof *scanner->readings.items);
        scanner->next = 0;
    }
    SP_MAP_FOR_EACH (entry, &scanner->wanted) {
        const struct sp_tracked_process *process =
            sp_tracker_process(scanner->tracker, (uint32_t)entry->key);
        if (!process || (entry->value == SP_SNAPSHOT_COMMAND && process->command))
            continue;
        SP_TRY(sp_vector_resize(&scanner->readings, scanner->readings.count + 1));
        SP_TRY(sp_snapshot_take(process->pid, (unsigned)entry->value,
                                &scanner->readings.items[scanner->readings.count - 1]));
    }
    sp_map_free(&scanner->wanted);
    return NULL;
}

struct sp_error *sp_scanner_end_round(struct sp_scanner *scanner, uint64_t time_ns)
{
    SP_TRY(state_due_readings(scanner, time_ns));
    bool read_all = scanner->state_is_lost && time_ns >= scanner->resting_until_ns;
    if (read_all || time_ns >= scanner->thread_check_ns) {
        scanner->thread_check_ns = time_ns + THREAD_CHECK_INTERVAL_NS;
        SP_MAP_FOR_EACH (entry, &scanner->tracker->processes)
            SP_TRY(want(scanner, (uint32_t)entry->key,
                        read_all ? SP_SNAPSHOT_WHOLE : SP_SNAPSHOT_THREADS));
    }
    uint64_t spent_ns = read_all ? sp_clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    SP_TRY(read_wanted(scanner));
    if (read_all) {
        spent_ns = sp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - spent_ns;
        scanner->state_is_lost = false;
        scanner->stale_until_ns = sp_clock_ns(CLOCK_MONOTONIC);
        scanner->resting_until_ns = scanner->stale_until_ns + REST_FACTOR * spent_ns;
    }
    return NULL;
}
