#include "recorder/target/snapshot.h"

#include <errno.h>
#include <signal.h>

#include "formats/base/clock.h"

static int compare_ids(const void *a, const void *b)
{
    return SP_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static uint32_t *find_thread(const struct sp_snapshot *snapshot, uint32_t tid)
{
    const struct sp_pids *threads = &snapshot->threads;
    return threads->count ? bsearch(&tid, threads->items, threads->count, sizeof tid, compare_ids)
                          : NULL;
}

static struct sp_error *read_threads(struct sp_snapshot *snapshot)
{
    struct sp_pids *threads = &snapshot->threads;
    SP_TRY(sp_list_threads(snapshot->pid, threads));
    size_t kept = 0;
    SP_FOR_EACH (tid, threads)
        if (*tid != snapshot->pid || !sp_task_has_ended(&snapshot->status))
            threads->items[kept++] = *tid;
    threads->count = kept;
    sp_vector_sort(threads, compare_ids);
    return NULL;
}

struct sp_error *sp_snapshot_take(uint32_t pid, unsigned parts, struct sp_snapshot *snapshot)
{
    *snapshot =
        (struct sp_snapshot){.pid = pid, .parts = parts, .time_ns = sp_clock_ns(CLOCK_MONOTONIC)};
    if (!sp_proc_task_status(pid, pid, &snapshot->status)) {
        if (!kill((pid_t)pid, 0) || errno != ESRCH)
            snapshot->parts = 0; /* hidden from us, rather than gone */
        return NULL;
    }
    if (parts & SP_SNAPSHOT_THREADS)
        SP_TRY(read_threads(snapshot));
    /* A main thread that has ended shows no memory. */
    bool main_has_ended = sp_task_has_ended(&snapshot->status) && snapshot->threads.count;
    uint32_t tid = main_has_ended ? snapshot->threads.items[0] : 0;
    if (parts & SP_SNAPSHOT_COMMAND)
        sp_proc_command(pid, tid, &snapshot->command);
    if (parts & SP_SNAPSHOT_MAPPINGS && !sp_proc_read(pid, tid, "maps", &snapshot->maps))
        snapshot->maps.size = 0;
    SP_TRY(sp_buffer_check(&snapshot->command));
    return sp_buffer_check(&snapshot->maps);
}

void sp_snapshot_free(struct sp_snapshot *snapshot)
{
    sp_vector_free(&snapshot->threads);
    sp_buffer_free(&snapshot->command);
    sp_buffer_free(&snapshot->maps);
}

static struct sp_record record_of(const struct sp_snapshot *snapshot, enum sp_record_type type,
                                  uint32_t tid)
{
    return (struct sp_record){
        .type = type, .pid = snapshot->pid, .tid = tid, .time_ns = snapshot->time_ns};
}

/* Whether the process still runs the program that the tracker knows: its lowest file is in place.
 */
static bool is_same_program(const struct sp_tracked_process *process,
                            const struct sp_map_record *maps, size_t count)
{
    SP_FOR_EACH (range, &process->mappings.ranges) {
        const struct sp_tracked_file *file = range->value;
        if (file->path[0] != '/' || file->path[1] == '/')
            continue;
        for (size_t i = 0; i < count; i++)
            if (range->start - maps[i].start < maps[i].size &&
                !strncmp(maps[i].path, file->path, strlen(file->path)))
                return true;
        return false;
    }
    return true;
}

static struct sp_error *state_mappings(struct sp_snapshot *snapshot, struct sp_tracker *tracker,
                                       struct sp_sink *sink)
{
    SP_AUTO_VECTOR SP_VECTOR(struct sp_map_record) maps = {0};
    char *text = sp_buffer_string(&snapshot->maps);
    for (struct sp_map_record map; sp_proc_next_mapping(&text, &map);)
        SP_TRY(sp_vector_push(&maps, map));

    const struct sp_tracked_process *known = sp_tracker_process(tracker, snapshot->pid);
    if (known && !maps.count)
        return NULL; /* it is exiting, or closed to us */
    bool goes_on = known && is_same_program(known, maps.items, maps.count);
    uint32_t parent_pid = known ? known->parent_pid : snapshot->status.parent_pid;
    struct sp_record record = record_of(snapshot, SP_RECORD_LIVE_PROCESS, snapshot->pid);
    record.task = (struct sp_task_record){parent_pid, parent_pid,
                                          goes_on ? known->start_ns : snapshot->time_ns,
                                          snapshot->status.name};
    SP_TRY(sink->take(sink, &record));
    record.type = SP_RECORD_MAP;
    SP_FOR_EACH (map, &maps) {
        record.map = *map;
        SP_TRY(sink->take(sink, &record));
    }
    return NULL;
}

static struct sp_error *state_command(struct sp_snapshot *snapshot, struct sp_tracker *tracker,
                                      struct sp_sink *sink)
{
    struct sp_tracked_process *process = sp_tracker_process(tracker, snapshot->pid);
    if (process && !process->arguments_start)
        process->arguments_start = snapshot->status.arguments_start;
    if (!process || process->command || !snapshot->command.size)
        return NULL;
    struct sp_record record = record_of(snapshot, SP_RECORD_COMMAND, snapshot->pid);
    SP_TRY_ALLOC(record.task.name = sp_buffer_string(&snapshot->command));
    return sink->take(sink, &record);
}

static struct sp_error *state_wait(const struct sp_snapshot *snapshot, uint32_t tid,
                                   const struct sp_scanner_options *options, struct sp_sink *sink)
{
    struct sp_record record = record_of(snapshot, SP_RECORD_SAMPLE, tid);
    if (options->stack_size) {
        SP_AUTO_FREE uint8_t *stack = malloc(options->stack_size);
        SP_TRY_ALLOC(stack);
        if (sp_proc_blocked_sample(snapshot->pid, tid, stack, options->stack_size,
                                   &record.sample)) {
            record.sample.event = options->wait_event;
            SP_TRY(sink->take(sink, &record));
        }
    }
    record.type = SP_RECORD_SWITCH;
    record.context_switch = (struct sp_switch_record){SP_UNKNOWN_CPU, SP_SWITCH_OUT};
    return sink->take(sink, &record);
}

static struct sp_error *state_threads(const struct sp_snapshot *snapshot,
                                      const struct sp_scanner_options *options,
                                      struct sp_tracker *tracker, struct sp_sink *sink)
{
    const struct sp_tracked_process *process = sp_tracker_process(tracker, snapshot->pid);
    SP_FOR_EACH (tid, &snapshot->threads) {
        bool is_new = process && !sp_map_find(&process->threads, *tid);
        struct sp_task_status status = {.state = 'R'};
        if (is_new || (process && options->waits))
            sp_proc_task_status(snapshot->pid, *tid, &status);
        struct sp_record record = record_of(snapshot, SP_RECORD_LIVE_THREAD, *tid);
        record.task = (struct sp_task_record){.start_ns = snapshot->time_ns, .name = status.name};
        if (is_new)
            SP_TRY(sink->take(sink, &record));
        if (options->waits && status.state != 'R')
            SP_TRY(state_wait(snapshot, *tid, options, sink));
    }
    return NULL;
}

static struct sp_error *state_exits(const struct sp_snapshot *snapshot, struct sp_tracker *tracker,
                                    struct sp_sink *sink)
{
    const struct sp_tracked_process *process = sp_tracker_process(tracker, snapshot->pid);
    if (!process)
        return NULL;
    SP_AUTO_VECTOR struct sp_pids ended = {0};
    SP_MAP_FOR_EACH (entry, &process->threads)
        if (!find_thread(snapshot, (uint32_t)entry->key))
            SP_TRY(sp_vector_push(&ended, (uint32_t)entry->key));
    if (!process->threads.count && !snapshot->threads.count)
        SP_TRY(sp_vector_push(&ended, snapshot->pid));
    SP_FOR_EACH (tid, &ended) {
        struct sp_record record = record_of(snapshot, SP_RECORD_EXIT, *tid);
        SP_TRY(sink->take(sink, &record));
    }
    return NULL;
}

struct sp_error *sp_snapshot_state(struct sp_snapshot *snapshot,
                                   const struct sp_scanner_options *options,
                                   struct sp_tracker *tracker, struct sp_sink *sink)
{
    bool is_whole = snapshot->parts == SP_SNAPSHOT_WHOLE && snapshot->threads.count;
    if (is_whole)
        SP_TRY(state_mappings(snapshot, tracker, sink));
    if (snapshot->parts & SP_SNAPSHOT_COMMAND)
        SP_TRY(state_command(snapshot, tracker, sink));
    if (is_whole)
        SP_TRY(state_threads(snapshot, options, tracker, sink));
    return snapshot->parts & SP_SNAPSHOT_THREADS ? state_exits(snapshot, tracker, sink) : NULL;
}
