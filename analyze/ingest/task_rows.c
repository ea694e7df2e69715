#include "analyze/ingest/task_rows.h"

static uint64_t recorded_time(const struct sp_run_writer *writer, int64_t time_ns)
{
    return time_ns == SP_NULL ? SP_STILL_RUNNING : writer->origin_ns + (uint64_t)time_ns;
}

static int64_t stored_end(const struct sp_run_writer *writer, uint64_t end_ns)
{
    return end_ns == SP_STILL_RUNNING ? SP_NULL : sp_run_time(writer, end_ns);
}

static struct sp_process_row row_of_process(const struct sp_run_writer *writer,
                                            const struct sp_process *process)
{
    return (struct sp_process_row){.process_id = process->id,
                                   .run_id = writer->run_id,
                                   .pid = process->pid,
                                   .parent_process_id = sp_null_if_zero(process->parent_id),
                                   .process = process->name,
                                   .command = process->command,
                                   .start_ns = sp_run_time(writer, process->start_ns),
                                   .end_ns = stored_end(writer, process->end_ns)};
}

static struct sp_thread_row row_of_thread(const struct sp_run_writer *writer,
                                          const struct sp_thread *thread)
{
    return (struct sp_thread_row){.thread_id = thread->id,
                                  .process_id = thread->process->id,
                                  .tid = thread->tid,
                                  .thread = thread->name,
                                  .start_ns = sp_run_time(writer, thread->start_ns),
                                  .end_ns = stored_end(writer, thread->end_ns)};
}

static struct sp_error *read_process(void *context, const void *stored)
{
    struct sp_stored_tasks *reading = context;
    const struct sp_process_row *row = stored;
    if (sp_map_find(&reading->processes, (uint64_t)row->process_id))
        return NULL;
    const struct sp_process model = {
        .id = row->process_id,
        .parent_id = row->parent_process_id == SP_NULL ? 0 : row->parent_process_id,
        .pid = (uint32_t)row->pid,
        .name = row->process,
        .command = row->command,
        .start_ns = recorded_time(reading->writer, row->start_ns),
        .end_ns = recorded_time(reading->writer, row->end_ns)};
    struct sp_process *process;
    SP_TRY(sp_tasks_restore_process(reading->tasks, &model, &process));
    const struct sp_process_row again = row_of_process(reading->writer, process);
    process->stored_digest = sp_hash(&again, sizeof again);
    return sp_map_set_pointer(&reading->processes, (uint64_t)model.id, process);
}

static struct sp_error *read_thread(void *context, const void *stored)
{
    struct sp_stored_tasks *reading = context;
    const struct sp_thread_row *row = stored;
    if (sp_map_find(&reading->threads, (uint64_t)row->thread_id))
        return NULL;
    const struct sp_thread model = {
        .id = row->thread_id,
        .tid = (uint32_t)row->tid,
        .process = sp_map_pointer(&reading->processes, (uint64_t)row->process_id),
        .name = row->thread,
        .start_ns = recorded_time(reading->writer, row->start_ns),
        .end_ns = recorded_time(reading->writer, row->end_ns)};
    if (!model.process)
        return sp_store_damage(SP_TABLE_THREADS);
    struct sp_thread *thread;
    SP_TRY(sp_tasks_restore_thread(reading->tasks, &model, &thread));
    const struct sp_thread_row again = row_of_thread(reading->writer, thread);
    thread->stored_digest = sp_hash(&again, sizeof again);
    return sp_map_set_pointer(&reading->threads, (uint64_t)model.id, thread);
}

void sp_stored_tasks_free(struct sp_stored_tasks *stored)
{
    sp_map_free(&stored->processes);
    sp_map_free(&stored->threads);
}

/* It matters to sp_tasks_stand_in whether a run has more than one process or thread, so the last
 * two of each are read as well. */
#define OPEN_PROCESSES                                                                             \
    "SELECT process_id FROM _processes WHERE run_id = ?1 AND (end_ns IS NULL OR pid = 0)"
#define LAST_PROCESSES "SELECT process_id FROM _processes WHERE run_id = ?1 ORDER BY 1 DESC LIMIT 2"
#define LAST_THREADS                                                                               \
    "SELECT thread_id, process_id FROM _threads CROSS JOIN _processes USING (process_id)"          \
    " WHERE run_id = ?1 ORDER BY 1 DESC LIMIT 2"
#define WANTED_PROCESSES                                                                           \
    OPEN_PROCESSES " UNION SELECT * FROM (" LAST_PROCESSES ")"                                     \
                   " UNION SELECT process_id FROM (" LAST_THREADS ")"

struct sp_error *sp_stored_tasks_read_open(struct sp_stored_tasks *stored)
{
    const struct sp_sql_parameters run = {.first = stored->writer->run_id};
    stored->has_unread = true;
    SP_TRY(sp_store_last_id(stored->store, SP_TABLE_PROCESSES, &stored->last_process_id));
    SP_TRY(sp_store_last_id(stored->store, SP_TABLE_THREADS, &stored->last_thread_id));
    SP_TRY(sp_store_select(stored->store, SP_TABLE_PROCESSES,
                           "WHERE process_id IN (" WANTED_PROCESSES ") ORDER BY 1", run,
                           read_process, stored));
    return sp_store_select(stored->store, SP_TABLE_THREADS,
                           "WHERE thread_id IN (SELECT thread_id FROM _threads"
                           " WHERE (end_ns IS NULL OR tid = 0) AND process_id IN (" WANTED_PROCESSES
                           ")"
                           " UNION SELECT thread_id FROM (" LAST_THREADS ")) ORDER BY 1",
                           run, read_thread, stored);
}

struct sp_error *sp_stored_tasks_read_rest(struct sp_stored_tasks *stored)
{
    if (!stored->has_unread)
        return NULL;
    stored->has_unread = false;
    struct sp_sql_parameters which = {.first = stored->writer->run_id,
                                      .second = stored->last_process_id};
    SP_TRY(sp_store_select_written(stored->store, SP_TABLE_PROCESSES,
                                   "WHERE run_id = ?1 AND process_id <= ?2 ORDER BY 1", which,
                                   read_process, stored));
    which.second = stored->last_thread_id;
    return sp_store_select_written(stored->store, SP_TABLE_THREADS,
                                   "CROSS JOIN _processes USING (process_id)"
                                   " WHERE run_id = ?1 AND thread_id <= ?2 ORDER BY 1",
                                   which, read_thread, stored);
}

/* A task counts as ended once it was lost sight of, and may yet be stated again. */
struct sp_error *sp_stored_tasks_read_for(struct sp_stored_tasks *stored,
                                          const struct sp_record *record)
{
    if (!stored->has_unread ||
        (record->type != SP_RECORD_LIVE_PROCESS && record->type != SP_RECORD_LIVE_THREAD))
        return NULL;
    if (sp_run_time(stored->writer, record->task.start_ns) > stored->end_ns ||
        sp_tasks_has_restated(stored->tasks, record))
        return NULL;
    return sp_stored_tasks_read_rest(stored);
}

/* Names are interned, so a row's bytes tell whether it has changed. */
static struct sp_error *write_if_changed(const struct sp_run_writer *writer,
                                         enum sp_store_table table, const void *row, size_t size,
                                         uint64_t *stored_digest)
{
    uint64_t digest = sp_hash(row, size);
    if (digest == *stored_digest)
        return NULL;
    *stored_digest = digest;
    return sp_write_row_to(writer, table, row);
}

struct sp_error *sp_tasks_write_rows(struct sp_tasks *tasks, const struct sp_run_writer *writer)
{
    SP_FOR_EACH (process, &tasks->processes) {
        const struct sp_process_row row = row_of_process(writer, *process);
        SP_TRY(write_if_changed(writer, SP_TABLE_PROCESSES, &row, sizeof row,
                                &(*process)->stored_digest));
    }
    SP_FOR_EACH (thread, &tasks->threads) {
        const struct sp_thread_row row = row_of_thread(writer, *thread);
        SP_TRY(write_if_changed(writer, SP_TABLE_THREADS, &row, sizeof row,
                                &(*thread)->stored_digest));
    }
    return NULL;
}

struct sp_error *sp_tasks_write_former_names(struct sp_tasks *tasks,
                                             const struct sp_run_writer *writer)
{
    SP_FOR_EACH (former, &tasks->former_names) {
        const struct sp_former_thread_name_row row = {
            former->thread->id, sp_run_time(writer, former->end_ns), former->name};
        SP_TRY(sp_write_row(writer, &row));
    }
    tasks->former_names.count = 0;
    return NULL;
}
