#include "analyze/ingest/task_rows.h"

struct reading {
    struct sp_tasks *tasks;
    const struct sp_run_writer *writer;
    struct sp_map processes; /* by id */
};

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
    struct reading *reading = context;
    const struct sp_process_row *row = stored;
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
    struct reading *reading = context;
    const struct sp_thread_row *row = stored;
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
    return NULL;
}

struct sp_error *sp_tasks_read_rows(struct sp_tasks *tasks, struct sp_store *store,
                                    const struct sp_run_writer *writer)
{
    struct reading reading = {.tasks = tasks, .writer = writer};
    struct sp_error *error =
        sp_store_recall(store, SP_TABLE_PROCESSES, writer->run_id, read_process, &reading);
    if (!error)
        error = sp_store_recall(store, SP_TABLE_THREADS, writer->run_id, read_thread, &reading);
    sp_map_free(&reading.processes);
    return error;
}

/* Names are interned, so a row's bytes tell whether it has changed. */
static struct sp_error *write_if_changed(const struct sp_run_writer *writer, enum sp_table table,
                                         const void *row, size_t size, uint64_t *stored_digest)
{
    uint64_t digest = sp_hash(row, size);
    if (digest == *stored_digest)
        return NULL;
    *stored_digest = digest;
    return sp_write_row(writer, table, row);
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
        SP_TRY(sp_write_row(writer, SP_TABLE_FORMER_THREAD_NAMES, &row));
    }
    tasks->former_names.count = 0;
    return NULL;
}
