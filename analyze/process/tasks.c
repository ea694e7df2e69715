#include "analyze/process/tasks.h"

#define UNKNOWN_NAME "[unknown]"

enum {
    /* Later than this after a process's end, its pid is some other process's. */
    LONGEST_EXIT_NS = 2000000000,
};

static void release_code(struct sp_tasks *tasks, struct sp_process *process)
{
    tasks->mapping_count -= process->mappings.ranges.count;
    sp_range_map_free(&process->mappings);
    sp_process_snapshot_release(SP_TAKE(process->snapshot));
    sp_shared_jit_release(SP_TAKE(process->jit));
    process->jit_opened = false;
}

void sp_tasks_free(struct sp_tasks *tasks)
{
    SP_FOR_EACH (process, &tasks->processes)
        release_code(tasks, *process);
    sp_vector_free(&tasks->processes);
    sp_vector_free(&tasks->threads);
    sp_vector_free(&tasks->former_names);
    sp_map_free(&tasks->process_by_pid);
    sp_map_free(&tasks->thread_by_tid);
    sp_map_free(&tasks->process_by_start);
    sp_map_free(&tasks->thread_by_start);
    sp_interner_free(&tasks->names);
    sp_arena_free(&tasks->storage);
}

/* An empty name changes nothing. */
static struct sp_error *set_name(struct sp_tasks *tasks, const char **field, const char *name)
{
    uint32_t number;
    if (name && *name) {
        SP_TRY(sp_intern_string(&tasks->names, name, &number));
        *field = sp_interned_string(&tasks->names, number);
    }
    return NULL;
}

static void change_layout(struct sp_tasks *tasks, struct sp_process *process)
{
    process->layout = ++tasks->context->last_layout;
    sp_process_snapshot_release(SP_TAKE(process->snapshot));
}

static uint64_t start_key(uint64_t owner, uint32_t id, uint64_t start_ns)
{
    return sp_hash((const uint64_t[]){owner, id, start_ns}, 3 * sizeof(uint64_t));
}

static void end_thread(struct sp_thread *thread, uint64_t time_ns)
{
    if (thread->end_ns != SP_STILL_RUNNING)
        return;
    thread->end_ns = SP_MAX(time_ns, thread->start_ns);
    thread->process->running_threads--;
}

static void end_process(struct sp_tasks *tasks, struct sp_process *process, uint64_t time_ns)
{
    if (process->end_ns != SP_STILL_RUNNING)
        return;
    if (process->known_since != tasks->losses)
        time_ns = SP_MIN(time_ns, tasks->last_loss_ns);
    process->end_ns = SP_MAX(time_ns, process->start_ns);
    for (struct sp_thread *thread = process->threads; thread; thread = thread->next_in_process)
        end_thread(thread, time_ns);
    struct sp_process **oldest = &tasks->recently_ended[tasks->ended_count++ % SP_RECENTLY_ENDED];
    if (*oldest && (*oldest)->end_ns != SP_STILL_RUNNING) {
        release_code(tasks, *oldest);
        change_layout(tasks, *oldest);
    }
    *oldest = process;
}

static struct sp_error *check_limit(size_t count, size_t limit, const char *what)
{
    return count > limit ? sp_error_bad_data("there are more %s than the limit of %zu", what, limit)
                         : NULL;
}

static struct sp_error *count_mappings(struct sp_tasks *tasks, const struct sp_process *process,
                                       size_t before)
{
    size_t count = process->mappings.ranges.count;
    tasks->mapping_count += count - before;
    SP_TRY(check_limit(count, SP_MAX_PROCESS_MAPPINGS, "mappings in one process"));
    return check_limit(tasks->mapping_count, SP_MAX_LIVE_MAPPINGS, "mappings at once");
}

static struct sp_error *add_process(struct sp_tasks *tasks, int64_t id, uint32_t pid,
                                    uint64_t start_ns, struct sp_process **process)
{
    SP_TRY(check_limit(tasks->processes.count + 1, SP_MAX_TASKS, "processes in one run"));
    SP_TRY_ALLOC(*process = sp_arena_allocate(&tasks->storage, sizeof **process));
    **process = (struct sp_process){.id = id, .pid = pid, .start_ns = start_ns};
    SP_TRY(sp_vector_push(&tasks->processes, *process));
    return sp_map_set_pointer(&tasks->process_by_start, start_key(0, pid, start_ns), *process);
}

static struct sp_error *add_thread(struct sp_tasks *tasks, int64_t id, struct sp_process *process,
                                   uint32_t tid, uint64_t start_ns, struct sp_thread **thread)
{
    SP_TRY(check_limit(tasks->threads.count + 1, SP_MAX_TASKS, "threads in one run"));
    SP_TRY_ALLOC(*thread = sp_arena_allocate(&tasks->storage, sizeof **thread));
    **thread = (struct sp_thread){.id = id,
                                  .tid = tid,
                                  .process = process,
                                  .start_ns = start_ns,
                                  .end_ns = start_ns,
                                  .next_in_process = process->threads};
    process->threads = *thread;
    SP_TRY(sp_vector_push(&tasks->threads, *thread));
    return sp_map_set_pointer(&tasks->thread_by_start,
                              start_key((uint64_t)process->id, tid, start_ns), *thread);
}

/* Makes the process with this start the one that holds the pid, with nothing mapped. */
static struct sp_error *start_process(struct sp_tasks *tasks, uint32_t pid, uint64_t start_ns,
                                      bool restated, struct sp_process **process)
{
    struct sp_process *holder = sp_map_pointer(&tasks->process_by_pid, pid);
    *process = sp_map_pointer(&tasks->process_by_start, start_key(0, pid, start_ns));
    /* A fork and its exec may bear one time. */
    if (!*process || (*process == holder && !restated && holder->known_since == tasks->losses))
        SP_TRY(add_process(tasks, ++tasks->context->last_process_id, pid, start_ns, process));
    if (holder && holder != *process)
        end_process(tasks, holder, start_ns);
    (*process)->end_ns = SP_STILL_RUNNING;
    (*process)->known_since = tasks->losses;
    (*process)->mappings_lost = false;
    release_code(tasks, *process);
    change_layout(tasks, *process);
    return sp_map_set_pointer(&tasks->process_by_pid, pid, *process);
}

static struct sp_error *start_thread(struct sp_tasks *tasks, struct sp_process *process,
                                     uint32_t tid, uint64_t start_ns, struct sp_thread **thread)
{
    struct sp_thread *holder = sp_map_pointer(&tasks->thread_by_tid, tid);
    *thread =
        sp_map_pointer(&tasks->thread_by_start, start_key((uint64_t)process->id, tid, start_ns));
    if (!*thread)
        SP_TRY(add_thread(tasks, ++tasks->context->last_thread_id, process, tid, start_ns, thread));
    if (holder && holder != *thread)
        end_thread(holder, start_ns);
    if ((*thread)->end_ns != SP_STILL_RUNNING)
        process->running_threads++;
    (*thread)->end_ns = process->end_ns = SP_STILL_RUNNING;
    return sp_map_set_pointer(&tasks->thread_by_tid, tid, *thread);
}

/* NULL unless the pid's holder is known for sure. */
static struct sp_process *known_process(const struct sp_tasks *tasks, uint32_t pid)
{
    struct sp_process *process = sp_map_pointer(&tasks->process_by_pid, pid);
    return process && process->known_since == tasks->losses ? process : NULL;
}

static struct sp_thread *known_thread(const struct sp_tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct sp_thread *thread = sp_map_pointer(&tasks->thread_by_tid, tid);
    return thread && thread->process == known_process(tasks, pid) ? thread : NULL;
}

static bool is_long_gone(const struct sp_process *process, uint64_t time_ns)
{
    return time_ns > process->end_ns && time_ns - process->end_ns > LONGEST_EXIT_NS;
}

static struct sp_error *need_process(struct sp_tasks *tasks, uint32_t pid, uint64_t time_ns,
                                     struct sp_process **process)
{
    if ((*process = known_process(tasks, pid)) && !is_long_gone(*process, time_ns))
        return NULL;
    SP_TRY(start_process(tasks, pid, time_ns, false, process));
    (*process)->mappings_lost = tasks->records_were_lost;
    return NULL;
}

struct sp_error *sp_tasks_thread(struct sp_tasks *tasks, const struct sp_record *record,
                                 struct sp_thread **thread)
{
    struct sp_process *process;
    *thread = known_thread(tasks, record->pid, record->tid);
    if (*thread && !is_long_gone((*thread)->process, record->time_ns))
        return NULL;
    SP_TRY(need_process(tasks, record->pid, record->time_ns, &process));
    return start_thread(tasks, process, record->tid, record->time_ns, thread);
}

struct sp_thread *sp_tasks_last_thread(const struct sp_tasks *tasks, const struct sp_record *record)
{
    struct sp_thread *thread = sp_map_pointer(&tasks->thread_by_tid, record->tid);
    return record->tid && thread && thread->process->pid == record->pid ? thread : NULL;
}

bool sp_tasks_knows_process(const struct sp_tasks *tasks, uint32_t pid)
{
    return known_process(tasks, pid) != NULL;
}

bool sp_tasks_has_restated(const struct sp_tasks *tasks, const struct sp_record *record)
{
    uint64_t start_ns = record->task.start_ns;
    if (record->type == SP_RECORD_LIVE_PROCESS)
        return sp_map_find(&tasks->process_by_start, start_key(0, record->pid, start_ns)) != NULL;
    const struct sp_process *process = known_process(tasks, record->pid);
    return process && sp_map_find(&tasks->thread_by_start,
                                  start_key((uint64_t)process->id, record->tid, start_ns));
}

/* It never counts as running, and holds no tid. */
struct sp_error *sp_tasks_unknown_thread(struct sp_tasks *tasks, struct sp_process *process,
                                         uint64_t end_ns, struct sp_thread **thread)
{
    uint64_t key = start_key((uint64_t)process->id, 0, process->start_ns);
    *thread = sp_map_pointer(&tasks->thread_by_start, key);
    if (!*thread) {
        int64_t id = ++tasks->context->last_thread_id;
        SP_TRY(add_thread(tasks, id, process, 0, process->start_ns, thread));
        (*thread)->name = UNKNOWN_NAME;
    }
    (*thread)->end_ns = SP_MAX((*thread)->end_ns, SP_MIN(end_ns, process->end_ns));
    return NULL;
}

struct sp_error *sp_tasks_stand_in(struct sp_tasks *tasks, uint64_t origin_ns, uint64_t end_ns,
                                   struct sp_thread **thread)
{
    if (tasks->threads.count == 1) {
        *thread = tasks->threads.items[0];
        return NULL;
    }
    if (tasks->processes.count == 1 && tasks->processes.items[0]->pid)
        return sp_tasks_unknown_thread(tasks, tasks->processes.items[0], end_ns, thread);
    struct sp_process *process =
        sp_map_pointer(&tasks->process_by_start, start_key(0, 0, origin_ns));
    if (!process) {
        SP_TRY(add_process(tasks, ++tasks->context->last_process_id, 0, origin_ns, &process));
        process->name = UNKNOWN_NAME;
    }
    process->end_ns = SP_MAX(process->end_ns, end_ns);
    return sp_tasks_unknown_thread(tasks, process, end_ns, thread);
}

static struct sp_error *rename_thread(struct sp_tasks *tasks, struct sp_thread *thread,
                                      const struct sp_record *record)
{
    struct sp_former_name former = {thread, thread->name, record->time_ns};
    SP_TRY(set_name(tasks, &thread->name, record->task.name));
    if (!former.name || former.name == thread->name)
        return NULL;
    bool was_in_force = record->time_ns > SP_MAX(thread->start_ns, thread->named_ns);
    thread->named_ns = record->time_ns;
    return was_in_force ? sp_vector_push(&tasks->former_names, former) : NULL;
}

static struct sp_error *apply_fork(struct sp_tasks *tasks, const struct sp_record *record)
{
    const struct sp_task_record *task = &record->task;
    const struct sp_thread *creator = known_thread(tasks, task->parent_pid, task->parent_tid);
    struct sp_process *process, *parent = known_process(tasks, task->parent_pid);
    struct sp_thread *thread;
    if (record->pid == task->parent_pid) {
        SP_TRY(need_process(tasks, record->pid, record->time_ns, &process));
    } else {
        SP_TRY(start_process(tasks, record->pid, record->time_ns, false, &process));
        process->mappings_lost = parent ? parent->mappings_lost : tasks->records_were_lost;
        if (parent) {
            process->parent_id = parent->id;
            process->forked_from = parent;
            process->name = parent->name;
            process->command = parent->command;
            process->runtime = parent->runtime;
            process->layout = parent->layout;
            SP_TRY(sp_range_map_copy(&process->mappings, &parent->mappings));
            SP_TRY(count_mappings(tasks, process, 0));
        }
    }
    SP_TRY(start_thread(tasks, process, record->tid, record->time_ns, &thread));
    if (creator)
        thread->name = creator->name;
    return NULL;
}

static struct sp_error *apply_exec(struct sp_tasks *tasks, const struct sp_record *record)
{
    const struct sp_process *before = known_process(tasks, record->pid);
    struct sp_process *process;
    struct sp_thread *thread;
    SP_TRY(start_process(tasks, record->pid, record->time_ns, false, &process));
    process->inside_exec = true;
    if (before)
        process->parent_id = before->id;
    SP_TRY(set_name(tasks, &process->name, record->task.name));
    SP_TRY(start_thread(tasks, process, record->tid, record->time_ns, &thread));
    thread->name = process->name;
    return NULL;
}

static struct sp_error *apply_name(struct sp_tasks *tasks, const struct sp_record *record)
{
    struct sp_thread *thread;
    SP_TRY(sp_tasks_thread(tasks, record, &thread));
    SP_TRY(rename_thread(tasks, thread, record));
    if (!thread->process->name && record->pid == record->tid)
        thread->process->name = thread->name;
    return NULL;
}

static void apply_exit(struct sp_tasks *tasks, const struct sp_record *record)
{
    struct sp_thread *thread = known_thread(tasks, record->pid, record->tid);
    if (!thread)
        return;
    end_thread(thread, record->time_ns);
    if (!thread->process->running_threads)
        end_process(tasks, thread->process, record->time_ns);
}

static struct sp_error *apply_live_process(struct sp_tasks *tasks, const struct sp_record *record)
{
    const struct sp_process *parent = known_process(tasks, record->task.parent_pid);
    struct sp_process *process;
    SP_TRY(start_process(tasks, record->pid, record->task.start_ns, true, &process));
    if (!process->parent_id && parent && parent != process)
        process->parent_id = parent->id;
    return process->name ? NULL : set_name(tasks, &process->name, record->task.name);
}

static struct sp_error *apply_map(struct sp_tasks *tasks, struct sp_process *process,
                                  const struct sp_map_record *map)
{
    struct sp_binary *binary;
    SP_TRY(sp_binaries_intern(tasks->context->binaries, map, &binary));
    process->runtime = SP_MAX(process->runtime, binary->runtime);
    change_layout(tasks, process);
    uint64_t end = map->size > UINT64_MAX - map->start ? UINT64_MAX : map->start + map->size;
    size_t before = process->mappings.ranges.count;
    SP_TRY(sp_range_map_put(&process->mappings,
                            (struct sp_range){map->start, end, map->offset, binary}));
    return count_mappings(tasks, process, before);
}

struct sp_error *sp_tasks_apply(struct sp_tasks *tasks, const struct sp_record *record)
{
    struct sp_process *process;
    struct sp_thread *thread;
    switch (record->type) {
    case SP_RECORD_FORK:
        return apply_fork(tasks, record);
    case SP_RECORD_EXEC:
        return apply_exec(tasks, record);
    case SP_RECORD_THREAD_NAME:
        return apply_name(tasks, record);
    case SP_RECORD_EXIT:
        apply_exit(tasks, record);
        return NULL;
    case SP_RECORD_LIVE_PROCESS:
        return apply_live_process(tasks, record);
    case SP_RECORD_LIVE_THREAD:
        SP_TRY(need_process(tasks, record->pid, record->task.start_ns, &process));
        SP_TRY(start_thread(tasks, process, record->tid, record->task.start_ns, &thread));
        return rename_thread(tasks, thread, record);
    case SP_RECORD_COMMAND:
        SP_TRY(need_process(tasks, record->pid, record->time_ns, &process));
        sp_process_snapshot_release(SP_TAKE(process->snapshot));
        return set_name(tasks, &process->command, record->task.name);
    case SP_RECORD_MAP:
        SP_TRY(need_process(tasks, record->pid, record->time_ns, &process));
        return apply_map(tasks, process, &record->map);
    default:
        return NULL;
    }
}

void sp_tasks_doubt_all(struct sp_tasks *tasks, uint64_t time_ns, bool records_lost)
{
    tasks->losses++;
    tasks->last_loss_ns = time_ns;
    tasks->records_were_lost = records_lost;
}

void sp_tasks_end_unstated(struct sp_tasks *tasks, uint64_t losses, uint64_t last_seen_ns)
{
    SP_FOR_EACH (process, &tasks->processes)
        if ((*process)->known_since < losses)
            end_process(tasks, *process, last_seen_ns);
}

struct sp_error *sp_tasks_end_before_later(struct sp_tasks *tasks, uint64_t end_ns)
{
    SP_FOR_EACH (entry, &tasks->threads) {
        struct sp_thread *thread = *entry;
        if (thread->stored_end_ns != SP_STILL_RUNNING)
            end_thread(thread, SP_MAX(thread->stored_end_ns, end_ns));
        if (thread->stored_name && thread->stored_end_ns > end_ns) {
            const struct sp_record rename = {.time_ns = end_ns, .task.name = thread->stored_name};
            SP_TRY(rename_thread(tasks, thread, &rename));
        }
    }
    SP_FOR_EACH (entry, &tasks->processes) {
        struct sp_process *process = *entry;
        if (process->stored_end_ns != SP_STILL_RUNNING)
            end_process(tasks, process, SP_MAX(process->stored_end_ns, end_ns));
    }
    return NULL;
}

struct sp_error *sp_tasks_restore_process(struct sp_tasks *tasks, const struct sp_process *model,
                                          struct sp_process **process)
{
    SP_TRY(add_process(tasks, model->id, model->pid, model->start_ns, process));
    (*process)->parent_id = model->parent_id;
    (*process)->end_ns = (*process)->stored_end_ns = model->end_ns;
    SP_TRY(set_name(tasks, &(*process)->name, model->name));
    return set_name(tasks, &(*process)->command, model->command);
}

struct sp_error *sp_tasks_restore_thread(struct sp_tasks *tasks, const struct sp_thread *model,
                                         struct sp_thread **thread)
{
    SP_TRY(add_thread(tasks, model->id, model->process, model->tid, model->start_ns, thread));
    (*thread)->end_ns = (*thread)->stored_end_ns = model->end_ns;
    model->process->running_threads += model->end_ns == SP_STILL_RUNNING;
    SP_TRY(set_name(tasks, &(*thread)->name, model->name));
    (*thread)->stored_name = (*thread)->name;
    return NULL;
}

static struct sp_error *open_jit(struct sp_tasks *tasks, struct sp_process *process)
{
    if (process->jit_opened)
        return NULL;
    process->jit_opened = true;
    const struct sp_attachments *attachments = tasks->context->binaries->search.attachments;
    struct sp_jit *jit;
    SP_TRY(sp_jit_open(attachments, process->pid, process->start_ns, tasks->arch, &jit));
    if (!jit)
        SP_TRY(sp_jit_open(attachments, process->pid, 0, tasks->arch, &jit));
    if (!jit)
        return NULL;
    process->jit = malloc(sizeof *process->jit);
    if (!process->jit) {
        sp_jit_destroy(jit);
        return sp_error_no_memory();
    }
    *process->jit = (struct sp_shared_jit){1, jit};
    return NULL;
}

static struct sp_error *find_jits(struct sp_tasks *tasks, struct sp_process *process,
                                  struct sp_inherited_jit *jits, size_t *count)
{
    uint64_t until_ns = UINT64_MAX;
    *count = 0;
    for (int generation = 0; process && generation < SP_MOST_JIT_GENERATIONS; generation++) {
        SP_TRY(open_jit(tasks, process));
        if (process->jit)
            jits[(*count)++] = (struct sp_inherited_jit){process->jit, process->id, until_ns};
        until_ns = process->start_ns;
        process = process->forked_from;
    }
    return NULL;
}

static struct sp_error *take_snapshot(struct sp_tasks *tasks, struct sp_process *process)
{
    struct sp_inherited_jit jits[SP_MOST_JIT_GENERATIONS];
    size_t jit_count;
    SP_TRY(find_jits(tasks, process, jits, &jit_count));
    SP_AUTO_FREE struct sp_process_snapshot *snapshot =
        malloc(sizeof *snapshot + jit_count * sizeof *jits);
    SP_TRY_ALLOC(snapshot);
    bool keeps_frame_pointers =
        process->command && strstr(process->command, "-XX:+PreserveFramePointer");
    *snapshot = (struct sp_process_snapshot){
        .references = 1,
        .process_id = process->id,
        .arch = tasks->arch,
        .layout = process->layout,
        .mappings_lost = process->mappings_lost,
        .runtime = process->runtime,
        .command = process->command,
        .may_omit_frame_pointers = process->runtime == SP_RUNTIME_JVM && !keeps_frame_pointers,
        .jit_count = jit_count};
    SP_TRY(sp_range_map_copy(&snapshot->mappings, &process->mappings));
    for (size_t i = 0; i < jit_count; i++) {
        snapshot->jits[i] = jits[i];
        jits[i].shared->references++;
    }
    process->snapshot = SP_TAKE(snapshot);
    process->snapshot_jit_changes = tasks->jit_changes;
    return NULL;
}

struct sp_error *sp_tasks_snapshot(struct sp_tasks *tasks, struct sp_process *process,
                                   struct sp_process_snapshot **snapshot)
{
    if (process->snapshot_jit_changes != tasks->jit_changes)
        sp_process_snapshot_release(SP_TAKE(process->snapshot));
    if (!process->snapshot)
        SP_TRY(take_snapshot(tasks, process));
    process->snapshot->references++;
    *snapshot = process->snapshot;
    return NULL;
}

void sp_tasks_reload_jit(struct sp_tasks *tasks, const char *file_name)
{
    struct sp_process *process =
        sp_map_pointer(&tasks->process_by_pid, strtoull(file_name, NULL, 10));
    if (!process)
        return;
    sp_shared_jit_release(SP_TAKE(process->jit));
    process->jit_opened = false;
    tasks->jit_changes++;
}
