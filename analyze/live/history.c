#include "analyze/live/history.h"

#include "formats/base/interner.h"
#include "formats/spool/layout.h"

enum {
    LEAST_WORTH_PRUNING = 4096
};

void sp_history_free(struct sp_history *history)
{
    sp_vector_free(&history->records);
    sp_buffer_free(&history->fields);
    sp_map_free(&history->running);
}

void sp_history_get(const struct sp_history *history, size_t index, struct sp_record *record)
{
    const struct sp_past_record *past = &history->records.items[index];
    *record = (struct sp_record){
        .type = past->type, .pid = past->pid, .tid = past->tid, .time_ns = past->time_ns};
    struct sp_cursor fields = sp_cursor_over(history->fields.data + past->offset, past->size);
    sp_record_take_fields(&fields, record);
}

static bool may_matter(const struct sp_record *record)
{
    switch (record->type) {
    case SP_RECORD_EVENT:
    case SP_RECORD_SWITCH:
    case SP_RECORD_SWITCH_COST:
    case SP_RECORD_REGION_BEGIN:
    case SP_RECORD_REGION_END:
        return true;
    case SP_RECORD_GAP:
        return record->gap.flags & SP_GAP_STATE_LOST;
    case SP_RECORD_EXIT:
    case SP_RECORD_NOTE:
        return false;
    default:
        return sp_record_layout(record->type)->is_state;
    }
}

static struct sp_error *track(struct sp_history *history, const struct sp_record *record)
{
    switch (record->type) {
    case SP_RECORD_FORK:
    case SP_RECORD_EXEC:
    case SP_RECORD_LIVE_THREAD:
        return sp_map_set(&history->running, record->tid, record->pid);
    case SP_RECORD_LIVE_PROCESS:
        return sp_map_set(&history->running, record->pid, record->pid);
    case SP_RECORD_EXIT:
        sp_map_remove(&history->running, record->tid);
        return NULL;
    case SP_RECORD_GAP:
        /* Exits may be among what was lost. Whatever runs will be stated again. */
        if (record->gap.flags & SP_GAP_STATE_LOST)
            sp_map_free(&history->running);
        return NULL;
    case SP_RECORD_CPU_TIME:
        history->counted_ns = record->cpu_time.total_ns;
        return NULL;
    default:
        return NULL;
    }
}

struct sp_error *sp_history_add(struct sp_history *history, const struct sp_record *record)
{
    SP_TRY(track(history, record));
    if (!may_matter(record))
        return NULL;
    struct sp_past_record past = {.type = record->type,
                                  .pid = record->pid,
                                  .tid = record->tid,
                                  .time_ns = record->time_ns,
                                  .offset = history->fields.size};
    sp_record_put_fields(record, &history->fields);
    SP_TRY_ALLOC(sp_buffer_string(&history->fields));
    past.size = history->fields.size - past.offset;
    SP_TRY(sp_vector_push(&history->records, past));
    if (history->records.count < 2 * history->pruned_count + LEAST_WORTH_PRUNING)
        return NULL;
    return sp_history_prune(history);
}

/* Pruning goes from the last record to the first. */
struct pruning {
    /* By pid, the processes whose past is wanted. The value numbers a stretch of that past, in
     * which a record replaces earlier ones like it. A fork that is kept begins another. */
    struct sp_map processes;
    uint64_t stretches;
    /* By tid, the threads whose past is wanted, with how many of their regions are to be closed. */
    struct sp_map threads;
    struct sp_map replaced;
};

static void free_pruning(struct pruning *pruning)
{
    sp_map_free(&pruning->processes);
    sp_map_free(&pruning->threads);
    sp_map_free(&pruning->replaced);
}

static struct sp_error *want(struct pruning *pruning, uint32_t pid, uint32_t tid)
{
    SP_TRY_ALLOC(sp_map_insert(&pruning->threads, tid));
    return sp_map_set(&pruning->processes, pid, ++pruning->stretches);
}

/* Keeps only the last record that has this type, stretch and subject. */
static struct sp_error *keep_last(struct pruning *pruning, const struct sp_record *record,
                                  uint64_t stretch, uint64_t subject, bool *keeps)
{
    const uint64_t key[] = {record->type, stretch, subject};
    struct sp_map_entry *entry = sp_map_insert(&pruning->replaced, sp_hash(key, sizeof key));
    SP_TRY_ALLOC(entry);
    *keeps = !entry->value;
    entry->value = true;
    return NULL;
}

static struct sp_error *judge_thread_record(struct pruning *pruning, const struct sp_record *record,
                                            uint64_t stretch, bool *keeps)
{
    struct sp_map_entry *thread = sp_map_find(&pruning->threads, record->tid);
    *keeps = thread != NULL;
    if (!thread)
        return NULL;
    switch (record->type) {
    case SP_RECORD_FORK:
        sp_map_remove(&pruning->threads, record->tid);
        return want(pruning, record->task.parent_pid, record->task.parent_tid);
    case SP_RECORD_REGION_END:
        thread->value++;
        *keeps = false;
        return NULL;
    case SP_RECORD_REGION_BEGIN:
        *keeps = thread->value == 0;
        if (thread->value)
            thread->value--;
        return NULL;
    default:
        return keep_last(pruning, record, stretch, record->tid, keeps);
    }
}

/* What came before it, under this pid, was another process. */
static void stop_at_start(struct pruning *pruning, const struct sp_record *record)
{
    sp_map_remove(&pruning->processes, record->pid);
    sp_map_remove(&pruning->threads, record->pid);
}

static struct sp_error *judge(struct pruning *pruning, const struct sp_record *record, bool *keeps)
{
    *keeps = true;
    if (record->type == SP_RECORD_LABEL)
        return NULL;
    if (record->type == SP_RECORD_EVENT)
        return keep_last(pruning, record, 0, record->event.id, keeps);
    /* It is written once, and serves every process that has the same code. */
    if (record->type == SP_RECORD_PYTHON_CODE)
        return keep_last(pruning, record, 0, record->python_code.id, keeps);
    const struct sp_map_entry *process = sp_map_find(&pruning->processes, record->pid);
    if (!process && !record->pid)
        return keep_last(pruning, record, 0, 0, keeps);
    *keeps = process != NULL;
    if (!process)
        return NULL;

    uint64_t stretch = process->value;
    switch (record->type) {
    case SP_RECORD_FORK:
        if (record->pid == record->task.parent_pid)
            return judge_thread_record(pruning, record, stretch, keeps);
        stop_at_start(pruning, record);
        return want(pruning, record->task.parent_pid, record->task.parent_tid);
    case SP_RECORD_EXEC:
    case SP_RECORD_LIVE_PROCESS:
        stop_at_start(pruning, record);
        return NULL;
    case SP_RECORD_MAP: {
        const uint64_t range[] = {record->map.start, record->map.size};
        return keep_last(pruning, record, stretch, sp_hash(range, sizeof range), keeps);
    }
    case SP_RECORD_COMMAND:
        return keep_last(pruning, record, stretch, 0, keeps);
    case SP_RECORD_THREAD_NAME:
    case SP_RECORD_LIVE_THREAD:
    case SP_RECORD_SWITCH:
    case SP_RECORD_REGION_BEGIN:
    case SP_RECORD_REGION_END:
        return judge_thread_record(pruning, record, stretch, keeps);
    default:
        return NULL;
    }
}

struct sp_error *sp_history_prune(struct sp_history *history)
{
    __attribute__((cleanup(free_pruning))) struct pruning pruning = {0};
    SP_MAP_FOR_EACH (thread, &history->running)
        SP_TRY(want(&pruning, (uint32_t)thread->value, (uint32_t)thread->key));
    SP_AUTO_FREE bool *keeps = calloc(history->records.count + 1, sizeof *keeps);
    SP_TRY_ALLOC(keeps);
    for (size_t i = history->records.count; i-- > 0;) {
        struct sp_record record;
        sp_history_get(history, i, &record);
        SP_TRY(judge(&pruning, &record, &keeps[i]));
    }

    size_t count = 0, size = 0;
    for (size_t i = 0; i < history->records.count; i++) {
        if (!keeps[i])
            continue;
        struct sp_past_record past = history->records.items[i];
        memmove(history->fields.data + size, history->fields.data + past.offset, past.size);
        past.offset = size;
        size += past.size;
        history->records.items[count++] = past;
    }
    history->records.count = count;
    history->pruned_count = count;
    history->fields.size = size;
    return NULL;
}
