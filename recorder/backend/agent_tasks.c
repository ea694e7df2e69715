/* Processes and threads. Beside perf events they are followed, but give no records. */
#include "recorder/backend/agent_translator.h"
#include "recorder/target/proc.h"

static void *find_or_add(struct sp_map *map, uint64_t key, size_t size)
{
    struct sp_map_entry *entry = sp_map_insert(map, key);
    void *found = !entry ? NULL : entry->pointer ? entry->pointer : calloc(1, size);
    if (found)
        entry->pointer = found;
    else
        sp_map_remove(map, key);
    return found;
}

struct sp_seen_process *sp_seen_process(struct sp_translator *translator, uint32_t pid)
{
    struct sp_seen_process *process = find_or_add(&translator->processes, pid, sizeof *process);
    if (process)
        process->pid = pid;
    return process;
}

struct sp_seen_thread *sp_seen_thread(struct sp_seen_process *process, uint32_t tid)
{
    return find_or_add(&process->threads, tid, sizeof(struct sp_seen_thread));
}

static void destroy_thread(struct sp_seen_thread *thread)
{
    sp_buffer_free(&thread->paused_regions);
    sp_buffer_free(&thread->last_sample);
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
    process->last_maps_ns = process->applied_maps_ns = 0;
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
    struct sp_seen_thread *thread = sp_seen_thread(process, tid);
    SP_TRY_ALLOC(thread);
    name[SP_THREAD_NAME_SIZE - 1] = '\0';
    if (strcmp(thread->name, name) == 0)
        return NULL;
    memcpy(thread->name, name, SP_THREAD_NAME_SIZE);
    return add_named(translator, SP_RECORD_THREAD_NAME, process->pid, tid, name);
}

struct sp_error *sp_end_program(struct sp_translator *translator, struct sp_seen_process *process)
{
    SP_MAP_FOR_EACH (entry, &process->threads)
        SP_TRY(add_named(translator, SP_RECORD_EXIT, process->pid, entry->key, NULL));
    forget_program(process);
    return NULL;
}

static struct sp_error *add_fork(struct sp_translator *translator,
                                 const struct sp_task_message *task)
{
    uint32_t parent_tid = task->parent_tid ? task->parent_tid : task->parent_pid;
    return add_task(translator, SP_RECORD_FORK, task->header.pid, task->header.tid,
                    (struct sp_task_record){task->parent_pid, parent_tid, .name = NULL});
}

/* The pid is in use again, if an agent has run in it before. */
static struct sp_error *begin_process(struct sp_translator *translator,
                                      struct sp_seen_process *process,
                                      const struct sp_task_message *task)
{
    SP_TRY(sp_end_program(translator, process));
    if (process->has_had_agent) {
        translator->ended_cpu_time_ns += process->cpu_time_ns;
        process->cpu_time_ns = process->loaded_cpu_time_ns = process->sampled_ns = 0;
        process->gone_ns = 0;
        process->has_exited = process->is_explained = false;
    }
    const struct sp_seen_process *parent = sp_map_pointer(&translator->processes, task->parent_pid);
    bool is_command = task->header.kind == SP_MESSAGE_PROGRAM && !parent;
    return is_command ? NULL : add_fork(translator, task);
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

static struct sp_error *begin_program(struct sp_translator *translator,
                                      struct sp_seen_process *process, struct sp_task_message *task)
{
    /* The child of vfork or posix_spawn is first heard of here. */
    if (!process->has_had_agent || process->has_exited)
        SP_TRY(begin_process(translator, process, task));
    forget_program(process);
    process->program_ns = task->header.time_ns;
    process->loaded_cpu_time_ns = task->cpu_time_ns;
    process->sampled_ns = 0;
    process->is_explained = false;
    SP_TRY(add_named(translator, SP_RECORD_EXEC, process->pid, process->pid, task->name));
    SP_TRY(add_command(translator, task));
    return sp_meet_program(translator, process);
}

static struct sp_error *end_thread(struct sp_translator *translator,
                                   struct sp_seen_process *process, uint32_t tid)
{
    /* The last thread goes on to run the exit handlers. */
    if (process->threads.count == 1)
        return NULL;
    destroy_thread(sp_map_pointer(&process->threads, tid));
    sp_map_remove(&process->threads, tid);
    return add_named(translator, SP_RECORD_EXIT, process->pid, tid, NULL);
}

struct sp_error *sp_translate_task(struct sp_translator *translator,
                                   struct sp_seen_process *process, struct sp_task_message *task)
{
    uint32_t kind = task->header.kind, tid = task->header.tid;
    task->name[SP_THREAD_NAME_SIZE - 1] = '\0';
    if (kind == SP_MESSAGE_PROGRAM || kind == SP_MESSAGE_FORK) {
        SP_TRY((kind == SP_MESSAGE_FORK ? begin_process(translator, process, task)
                                        : begin_program(translator, process, task)));
        memcpy(process->name, task->name, sizeof task->name);
        process->has_had_agent = true;
    } else if (process->has_exited) {
        return NULL;
    } else if (kind == SP_MESSAGE_THREAD) {
        task->parent_pid = process->pid;
        SP_TRY(add_fork(translator, task));
    }
    SP_TRY(sp_translate_thread_name(translator, process, tid, task->name));
    SP_TRY(sp_translate_overrun(translator, process, tid, task->unsampled_periods));
    if (kind == SP_MESSAGE_THREAD_EXIT)
        return end_thread(translator, process, tid);
    if (kind != SP_MESSAGE_EXIT)
        return NULL;
    process->has_exited = true;
    process->cpu_time_ns = SP_MAX(process->cpu_time_ns, task->cpu_time_ns);
    SP_TRY(sp_check_coverage(translator, process, task->cpu_time_ns));
    return sp_end_program(translator, process);
}
