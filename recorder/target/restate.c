/* The tracker's knowledge, as the records that would give it to a reader who has seen nothing. */
#include "recorder/target/tracker.h"

static struct sp_error *restate_wait(const struct sp_tracked_thread *thread,
                                     struct sp_record record, struct sp_sink *sink)
{
    if (thread->wait_stack) {
        record.type = SP_RECORD_SAMPLE;
        record.sample = thread->wait_stack->sample;
        SP_TRY(sink->take(sink, &record));
    }
    if (!(thread->last_switch.flags & SP_SWITCH_OUT))
        return NULL;
    record.type = SP_RECORD_SWITCH;
    record.context_switch = thread->last_switch;
    return sink->take(sink, &record);
}

static struct sp_error *restate_process(const struct sp_tracked_process *process, uint64_t time_ns,
                                        struct sp_sink *sink)
{
    struct sp_record record = {
        .type = SP_RECORD_LIVE_PROCESS,
        .pid = process->pid,
        .tid = process->pid,
        .time_ns = time_ns,
        .task = {process->parent_pid, process->parent_pid, process->start_ns, process->name},
    };
    SP_TRY(sink->take(sink, &record));
    if (process->command) {
        record.type = SP_RECORD_COMMAND;
        record.task = (struct sp_task_record){.name = process->command};
        SP_TRY(sink->take(sink, &record));
    }
    record.type = SP_RECORD_MAP;
    SP_FOR_EACH (range, &process->mappings.ranges) {
        const struct sp_tracked_file *file = range->value;
        record.map = (struct sp_map_record){range->start,   range->end - range->start,
                                            range->offset,  file->path,
                                            file->identity, file->flags};
        SP_TRY(sink->take(sink, &record));
    }
    record.type = SP_RECORD_LIVE_THREAD;
    SP_MAP_FOR_EACH (entry, &process->threads) {
        const struct sp_tracked_thread *thread = entry->pointer;
        record.tid = thread->tid;
        record.task = (struct sp_task_record){.start_ns = thread->start_ns, .name = thread->name};
        SP_TRY(sink->take(sink, &record));
        SP_TRY(restate_wait(thread, record, sink));
    }
    return NULL;
}

static int compare_starts(const void *a, const void *b)
{
    const struct sp_tracked_process *const *left = a, *const *right = b;
    return (*left)->start_ns != (*right)->start_ns
               ? SP_COMPARE((*left)->start_ns, (*right)->start_ns)
               : SP_COMPARE((*left)->pid, (*right)->pid);
}

struct sp_error *sp_tracker_restate(const struct sp_tracker *tracker, uint64_t time_ns,
                                    struct sp_sink *sink)
{
    /* Oldest first, so that a parent usually comes before its children. */
    SP_AUTO_VECTOR SP_VECTOR(const struct sp_tracked_process *) processes = {0};
    SP_MAP_FOR_EACH (entry, &tracker->processes)
        SP_TRY(sp_vector_push(&processes, entry->pointer));
    sp_vector_sort(&processes, compare_starts);
    SP_FOR_EACH (process, &processes)
        SP_TRY(restate_process(*process, time_ns, sink));
    return NULL;
}
