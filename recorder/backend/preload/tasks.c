/* Processes and threads. Beside perf events they are followed, but give no records. */
#include <stdio.h>

#include "recorder/backend/preload/translator.h"
#include "recorder/target/proc.h"

static void *find_or_add(struct sp_map *map, uint64_t key, size_t size)
{
    struct sp_map_entry *entry = sp_map_insert(map, key);
    if (!entry)
        return NULL;
    if (!entry->pointer)
        entry->pointer = calloc(1, size);
    void *found = entry->pointer;
    if (!found)
        sp_map_remove(map, key);
    return found;
}

struct sp_seen_process *sp_seen_process(struct sp_translator *translator, uint32_t pid)
{
    struct sp_seen_process *process = find_or_add(&translator->processes, pid, sizeof *process);
    if (process && !process->pid) {
        process->pid = pid;
        process->settled_ns = translator->now_ns;
        process->earlier_strays_ns = translator->strays_ns;
    }
    return process;
}

struct sp_seen_thread *sp_seen_thread(const struct sp_translator *translator,
                                      struct sp_seen_process *process, uint32_t tid)
{
    struct sp_seen_thread *thread = find_or_add(&process->threads, tid, sizeof *thread);
    if (thread && !thread->tid) {
        thread->tid = tid;
        thread->read_ns = translator->now_ns;
        thread->settled_ns = translator->now_ns;
        process->has_had_threads |= tid != process->pid;
    }
    return thread;
}

static void destroy_thread(struct sp_seen_thread *thread)
{
    sp_buffer_free(&thread->paused_regions);
    free(thread);
}

static void forget_program(struct sp_seen_process *process)
{
    SP_MAP_FOR_EACH (entry, &process->threads)
        destroy_thread(entry->pointer);
    sp_map_free(&process->threads);
    sp_map_free(&process->mapped);
    sp_map_free(&process->resizing);
    sp_buffer_free(&process->last_maps);
    process->last_maps_ns = 0;
    process->applied_maps_ns = 0;
    process->is_found = false;
    process->is_unseen = false;
    process->has_no_timers = false;
    process->has_had_threads = false;
}

void sp_seen_process_destroy(struct sp_seen_process *process)
{
    forget_program(process);
    free(process->expected.path);
    free(process);
}

static struct sp_error *add_task(struct sp_translator *translator, enum sp_record_type type,
                                 uint32_t pid, uint32_t tid, struct sp_task_record task)
{
    if (!translator->options.timer_period_ns)
        return NULL;
    struct sp_record *record = sp_translator_add(translator, type, pid, tid);
    SP_TRY_ALLOC(record);
    record->task = task;
    return NULL;
}

static struct sp_error *add_named(struct sp_translator *translator, enum sp_record_type type,
                                  uint32_t pid, uint32_t tid, const char *name)
{
    return add_task(translator, type, pid, tid, (struct sp_task_record){.name = name});
}

struct sp_error *sp_translate_thread_name(struct sp_translator *translator,
                                          struct sp_seen_process *process, uint32_t tid, char *name)
{
    struct sp_seen_thread *thread = sp_seen_thread(translator, process, tid);
    SP_TRY_ALLOC(thread);
    name[SP_THREAD_NAME_SIZE - 1] = '\0';
    /* It is empty where a seccomp filter keeps the agent from asking. */
    if (!*name || strcmp(thread->name, name) == 0)
        return NULL;
    memcpy(thread->name, name, SP_THREAD_NAME_SIZE);
    return add_named(translator, SP_RECORD_THREAD_NAME, process->pid, tid, name);
}

static struct sp_error *close_threads(struct sp_translator *translator,
                                      struct sp_seen_process *process)
{
    SP_MAP_FOR_EACH (entry, &process->threads)
        SP_TRY(sp_close_thread(translator, process, entry->pointer));
    return NULL;
}

/* A parent's parent is told the sum of both, from which this must be taken away again. */
static void credit_parent(struct sp_translator *translator, struct sp_seen_process *process)
{
    struct sp_seen_process *parent = sp_map_pointer(&translator->processes, process->parent_pid);
    uint64_t total_ns = SP_MAX(process->credited_ns, process->cpu_time_ns + process->children_ns);
    if (!parent)
        translator->strays_ns += total_ns - process->credited_ns;
    else if (!parent->has_exited)
        parent->children_ns += total_ns - process->credited_ns;
    process->credited_ns = total_ns;
}

static enum sp_unsampled_cause cause_of_rest(const struct sp_seen_process *process)
{
    if (process->exit_ns)
        return SP_UNSAMPLED_EXIT;
    if (process->has_no_timers)
        return SP_UNSAMPLED_NO_TIMER;
    return SP_UNSAMPLED_SHORT_TASKS;
}

struct sp_error *sp_end_process(struct sp_translator *translator, struct sp_seen_process *process)
{
    const struct sp_map_entry *first = sp_map_next(&process->threads, NULL);
    SP_TRY(close_threads(translator, process));
    if (first) {
        uint32_t tid = process->exit_ns || !process->has_had_threads ? first->key : 0;
        SP_TRY(sp_settle_process(translator, process, tid, process->cpu_time_ns,
                                 cause_of_rest(process)));
    }
    credit_parent(translator, process);
    process->has_exited = true;
    SP_MAP_FOR_EACH (entry, &process->threads)
        SP_TRY(add_named(translator, SP_RECORD_EXIT, process->pid, entry->key, NULL));
    forget_program(process);
    return NULL;
}

static struct sp_error *add_fork(struct sp_translator *translator, uint32_t pid, uint32_t tid,
                                 uint32_t parent_pid, uint32_t parent_tid)
{
    struct sp_task_record task = {parent_pid, parent_tid ? parent_tid : parent_pid, .name = NULL};
    return add_task(translator, SP_RECORD_FORK, pid, tid, task);
}

struct sp_error *sp_renew_process(struct sp_translator *translator, struct sp_seen_process *process)
{
    if (!process->has_had_agent && !process->has_exited)
        return NULL;
    SP_TRY(sp_end_process(translator, process));
    translator->ended_cpu_time_ns += process->cpu_time_ns;
    *process = (struct sp_seen_process){.pid = process->pid,
                                        .expected = process->expected,
                                        .settled_ns = translator->now_ns,
                                        .earlier_strays_ns = translator->strays_ns};
    return NULL;
}

/* `parent_tid` may be 0. */
static struct sp_error *begin_process(struct sp_translator *translator,
                                      struct sp_seen_process *process, uint32_t parent_pid,
                                      uint32_t parent_tid)
{
    SP_TRY(sp_renew_process(translator, process));
    process->parent_pid = parent_pid;
    process->has_had_agent = true;
    /* The command's parent is sp-rec. */
    if (!parent_tid && !sp_map_pointer(&translator->processes, parent_pid))
        return NULL;
    return add_fork(translator, process->pid, process->pid, parent_pid, parent_tid);
}

static struct sp_error *add_command(struct sp_translator *translator, struct sp_task_message *task)
{
    const char *end = (char *)task + task->header.size;
    SP_AUTO_BUFFER struct sp_buffer line = {0};
    for (char *word = task->text; word < end; word += strlen(word) + 1) {
        sp_buffer_text(&line, word == task->text ? "" : " ");
        sp_append_command(&line, (char *[]){word, NULL});
    }
    SP_TRY(sp_buffer_check(&line));
    if (!line.size)
        return NULL;
    const char *command = sp_arena_copy(&translator->texts, line.data, line.size);
    SP_TRY_ALLOC(command);
    return add_named(translator, SP_RECORD_COMMAND, task->header.pid, task->header.pid, command);
}

/* Before its agent starts, a program has no timer. That matters only where it takes a while. */
static enum sp_unsampled_cause cause_before_agent(const struct sp_translator *translator,
                                                  uint64_t time_ns)
{
    if (time_ns < sp_fair_weight(&translator->options))
        return SP_UNSAMPLED_SHORT_TASKS;
    return SP_UNSAMPLED_NO_TIMER;
}

static struct sp_error *begin_program(struct sp_translator *translator,
                                      struct sp_seen_process *process, struct sp_task_message *task)
{
    /* The child of posix_spawn is first heard of here. */
    if (!process->has_had_agent || process->has_exited)
        SP_TRY(begin_process(translator, process, task->parent_pid, 0));
    SP_TRY(close_threads(translator, process));
    forget_program(process);
    process->program_ns = task->header.time_ns;
    process->loaded_cpu_time_ns = task->cpu_time_ns;
    process->sampled_ns = 0;
    process->is_explained = false;
    SP_TRY(add_named(translator, SP_RECORD_EXEC, process->pid, process->pid, task->name));
    SP_TRY(add_command(translator, task));
    struct sp_seen_thread *thread = sp_seen_thread(translator, process, task->header.tid);
    SP_TRY_ALLOC(thread);
    thread->clock_ns = task->thread_time_ns;
    SP_TRY(
        sp_settle_process(translator, process, thread->tid, task->cpu_time_ns,
                          cause_before_agent(translator, task->cpu_time_ns - process->counted_ns)));
    return sp_meet_program(translator, process);
}

struct sp_error *sp_begin_unseen_program(struct sp_translator *translator,
                                         struct sp_seen_process *process, const char *path)
{
    if (!translator->options.timer_period_ns || process->has_exited) {
        forget_program(process);
        return NULL;
    }
    if (!process->has_had_agent)
        SP_TRY(begin_process(translator, process, process->parent_pid, 0));
    SP_TRY(close_threads(translator, process));
    forget_program(process);
    snprintf(process->name, sizeof process->name, "%s", basename(path));
    const char *name = sp_arena_string(&translator->texts, process->name);
    struct sp_seen_thread *thread = sp_seen_thread(translator, process, process->pid);
    SP_TRY_ALLOC(name && thread);
    /* Its clock runs on from the last program, and holds no more than the whole process's did. */
    thread->clock_ns = process->counted_ns;
    thread->read_ns = process->expected.since_ns;
    process->settled_ns = process->expected.since_ns;
    process->is_unseen = true;
    process->has_no_timers = true;
    process->is_explained = true;
    return add_named(translator, SP_RECORD_EXEC, process->pid, process->pid, name);
}

struct sp_error *sp_add_unseen_thread(struct sp_translator *translator,
                                      struct sp_seen_process *process, uint32_t tid,
                                      struct sp_seen_thread **thread)
{
    SP_TRY_ALLOC(*thread = sp_seen_thread(translator, process, tid));
    (*thread)->read_ns = process->settled_ns;
    return add_fork(translator, process->pid, tid, process->pid, 0);
}

static struct sp_error *end_thread(struct sp_translator *translator,
                                   struct sp_seen_process *process, struct sp_seen_thread *thread)
{
    uint32_t tid = thread->tid;
    SP_TRY(sp_close_thread(translator, process, thread));
    destroy_thread(thread);
    sp_map_remove(&process->threads, tid);
    process->has_ended_threads = true;
    return add_named(translator, SP_RECORD_EXIT, process->pid, tid, NULL);
}

/* The thread that calls exit stays until the kernel has taken the process apart, which it pays for.
 */
static struct sp_error *begin_exit(struct sp_translator *translator,
                                   struct sp_seen_process *process,
                                   const struct sp_task_message *task)
{
    SP_AUTO_VECTOR SP_VECTOR(struct sp_seen_thread *) others = {0};
    SP_MAP_FOR_EACH (entry, &process->threads)
        if (entry->key != task->header.tid)
            SP_TRY(sp_vector_push(&others, entry->pointer));
    SP_TRY(
        sp_close_thread(translator, process, sp_map_pointer(&process->threads, task->header.tid)));
    SP_FOR_EACH (thread, &others)
        SP_TRY(end_thread(translator, process, *thread));
    SP_TRY(sp_settle_process(translator, process, 0, task->cpu_time_ns,
                             process->has_had_threads ? SP_UNSAMPLED_SHORT_TASKS
                                                      : SP_UNSAMPLED_NO_TIMER));
    process->children_ns = task->children_time_ns;
    process->exit_ns = translator->now_ns;
    process->has_exited = true;
    credit_parent(translator, process);
    SP_TRY(sp_check_coverage(translator, process, task->cpu_time_ns));
    if (translator->options.timer_period_ns)
        return NULL;
    return sp_end_process(translator, process);
}

struct sp_error *sp_translate_task(struct sp_translator *translator,
                                   struct sp_seen_process *process, struct sp_task_message *task)
{
    uint32_t kind = task->header.kind, tid = task->header.tid;
    task->name[SP_THREAD_NAME_SIZE - 1] = '\0';
    if (kind == SP_MESSAGE_PROGRAM)
        SP_TRY(begin_program(translator, process, task));
    else if (kind == SP_MESSAGE_FORK && process->is_found && !process->has_exited)
        process->is_found = process->is_unseen = process->has_no_timers = false;
    else if (kind == SP_MESSAGE_FORK)
        SP_TRY(begin_process(translator, process, task->parent_pid, task->parent_tid));
    else if (process->has_exited)
        return NULL;
    else if (kind == SP_MESSAGE_THREAD)
        SP_TRY(add_fork(translator, process->pid, tid, process->pid, task->parent_tid));
    if (kind == SP_MESSAGE_PROGRAM || kind == SP_MESSAGE_FORK)
        memcpy(process->name, task->name, sizeof task->name);
    SP_TRY(sp_translate_thread_name(translator, process, tid, task->name));
    if (kind != SP_MESSAGE_THREAD_EXIT && kind != SP_MESSAGE_EXIT)
        return NULL;

    struct sp_seen_thread *thread = sp_map_pointer(&process->threads, tid);
    thread->is_blocked = task->is_timer_blocked;
    SP_TRY(sp_settle_thread(translator, process, thread, task->thread_time_ns));
    if (kind == SP_MESSAGE_EXIT)
        return begin_exit(translator, process, task);
    /* The last thread goes on to run the exit handlers. */
    if (process->threads.count == 1)
        return NULL;
    return end_thread(translator, process, thread);
}

struct sp_error *sp_translate_child(struct sp_translator *translator,
                                    const struct sp_child_message *message)
{
    if (!translator->options.timer_period_ns || !message->pid ||
        message->pid == message->header.pid)
        return NULL;
    if (message->header.kind == SP_MESSAGE_REAPED)
        return sp_reap_process(translator, message->pid, message->cpu_time_ns);
    struct sp_seen_process *child = sp_seen_process(translator, message->pid);
    SP_TRY_ALLOC(child);
    /* It speaks again after each exec that fails. */
    if (!child->has_had_agent || child->has_exited)
        SP_TRY(begin_process(translator, child, message->header.pid, message->header.tid));
    struct sp_seen_thread *thread = sp_seen_thread(translator, child, child->pid);
    SP_TRY_ALLOC(thread);
    thread->has_no_timer =
        cause_before_agent(translator, message->cpu_time_ns) == SP_UNSAMPLED_NO_TIMER;
    child->is_explained = true;
    return sp_settle_thread(translator, child, thread, message->cpu_time_ns);
}

struct sp_error *sp_translate_found_child(struct sp_translator *translator,
                                          const struct sp_seen_process *parent,
                                          const struct sp_value_message *message)
{
    uint32_t pid = message->value;
    if (!translator->options.timer_period_ns || !pid || sp_map_find(&translator->processes, pid))
        return NULL;
    struct sp_seen_process *child = sp_seen_process(translator, pid);
    SP_TRY_ALLOC(child && sp_seen_thread(translator, child, pid));
    SP_TRY(begin_process(translator, child, parent->pid, message->header.tid));
    child->is_found = true;
    child->is_unseen = true;
    child->has_no_timers = true;
    child->is_explained = true;
    snprintf(child->name, sizeof child->name, "%s", message->text);
    /* It has its parent's name until it calls exec. */
    const struct sp_seen_thread *creator = sp_map_pointer(&parent->threads, message->header.tid);
    if (strcmp(child->name, parent->name) == 0 ||
        (creator && strcmp(child->name, creator->name) == 0))
        return NULL;
    return add_named(translator, SP_RECORD_EXEC, pid, pid, message->text);
}
