#include "recorder/target/tracker.h"

#include "formats/base/interner.h"

enum {
    FILES_BEFORE_FIRST_SWEEP = 1024
};

static void set_name(char name[static 16], const char *text)
{
    size_t length = text ? strnlen(text, 15) : 0;
    memmove(name, text ? text : "", length);
    name[length] = '\0';
}

static void destroy_thread(struct sp_tracked_thread *thread)
{
    free(thread->wait_stack);
    free(thread);
}

static void forget_process(struct sp_tracker *tracker, uint32_t pid)
{
    struct sp_tracked_process *process = sp_tracker_process(tracker, pid);
    if (!process)
        return;
    SP_MAP_FOR_EACH (entry, &process->threads)
        destroy_thread(entry->pointer);
    sp_map_free(&process->threads);
    sp_range_map_free(&process->mappings);
    sp_range_map_free(&process->stacks);
    free(process->command);
    free(process);
    sp_map_remove(&tracker->processes, pid);
}

/* Replaces whatever had the pid. NULL without memory. */
static struct sp_tracked_process *start_process(struct sp_tracker *tracker, uint32_t pid,
                                                uint32_t parent_pid, uint64_t start_ns)
{
    forget_process(tracker, pid);
    SP_AUTO_FREE struct sp_tracked_process *process = malloc(sizeof *process);
    struct sp_map_entry *entry = process ? sp_map_insert(&tracker->processes, pid) : NULL;
    if (!entry)
        return NULL;
    *process =
        (struct sp_tracked_process){.pid = pid, .parent_pid = parent_pid, .start_ns = start_ns};
    return entry->pointer = SP_TAKE(process);
}

static struct sp_tracked_process *find_or_start_process(struct sp_tracker *tracker,
                                                        const struct sp_record *record)
{
    struct sp_tracked_process *process = sp_tracker_process(tracker, record->pid);
    return process ? process : start_process(tracker, record->pid, 0, record->time_ns);
}

static struct sp_tracked_thread *find_thread(const struct sp_tracker *tracker, uint32_t pid,
                                             uint32_t tid)
{
    const struct sp_tracked_process *process = sp_tracker_process(tracker, pid);
    return process ? sp_map_pointer(&process->threads, tid) : NULL;
}

/* A thread that is known under the same start keeps its wait. */
static struct sp_error *state_thread(struct sp_tracked_process *process, uint32_t tid,
                                     uint64_t start_ns, const char *name)
{
    SP_TRY_ALLOC(process);
    struct sp_tracked_thread *thread = sp_map_pointer(&process->threads, tid);
    if (!thread) {
        SP_AUTO_FREE struct sp_tracked_thread *added = calloc(1, sizeof *added);
        SP_TRY_ALLOC(added);
        SP_TRY(sp_map_set_pointer(&process->threads, tid, added));
        thread = SP_TAKE(added);
    } else if (thread->start_ns != start_ns) {
        free(SP_TAKE(thread->wait_stack));
        thread->last_switch.flags = 0;
    }
    thread->tid = tid;
    thread->start_ns = start_ns;
    set_name(thread->name, name);
    if (tid == process->pid)
        set_name(process->name, name);
    return NULL;
}

static struct sp_error *set_command(struct sp_tracked_process *process, const char *command)
{
    if (!process || !command)
        return NULL;
    char *copy = strdup(command);
    SP_TRY_ALLOC(copy);
    free(process->command);
    process->command = copy;
    return NULL;
}

static struct sp_error *follow_fork(struct sp_tracker *tracker, const struct sp_record *record)
{
    const struct sp_task_record *task = &record->task;
    const struct sp_tracked_thread *creator =
        find_thread(tracker, task->parent_pid, task->parent_tid);
    const char *name = creator ? creator->name : NULL;
    if (record->pid == task->parent_pid)
        return state_thread(find_or_start_process(tracker, record), record->tid, record->time_ns,
                            name);

    struct sp_tracked_process *child =
        start_process(tracker, record->pid, task->parent_pid, record->time_ns);
    SP_TRY(state_thread(child, record->tid, record->time_ns, name));
    const struct sp_tracked_process *parent = sp_tracker_process(tracker, task->parent_pid);
    if (!parent)
        return NULL;
    child->arguments_start = parent->arguments_start;
    SP_TRY(set_command(child, parent->command));
    return sp_range_map_copy(&child->mappings, &parent->mappings);
}

static struct sp_error *follow_exec(struct sp_tracker *tracker, const struct sp_record *record)
{
    const struct sp_tracked_process *old = sp_tracker_process(tracker, record->pid);
    struct sp_tracked_process *process =
        start_process(tracker, record->pid, old ? old->parent_pid : 0, record->time_ns);
    return state_thread(process, record->pid, record->time_ns, record->task.name);
}

static struct sp_error *follow_name(struct sp_tracker *tracker, const struct sp_record *record)
{
    const struct sp_tracked_thread *thread = find_thread(tracker, record->pid, record->tid);
    return state_thread(find_or_start_process(tracker, record), record->tid,
                        thread ? thread->start_ns : record->time_ns, record->task.name);
}

static void follow_exit(struct sp_tracker *tracker, const struct sp_record *record)
{
    struct sp_tracked_process *process = sp_tracker_process(tracker, record->pid);
    if (!process)
        return;
    struct sp_tracked_thread *thread = sp_map_pointer(&process->threads, record->tid);
    if (thread) {
        destroy_thread(thread);
        sp_map_remove(&process->threads, record->tid);
    }
    if (!process->threads.count)
        forget_process(tracker, record->pid);
}

static struct sp_error *follow_live_process(struct sp_tracker *tracker,
                                            const struct sp_record *record)
{
    struct sp_tracked_process *process = sp_tracker_process(tracker, record->pid);
    if (!process || process->start_ns != record->task.start_ns)
        process =
            start_process(tracker, record->pid, record->task.parent_pid, record->task.start_ns);
    SP_TRY_ALLOC(process);
    process->mappings.ranges.count = 0;
    process->arguments_start = 0;
    set_name(process->name, record->task.name);
    return NULL;
}

static bool is_same_file(const struct sp_tracked_file *file, const struct sp_map_record *map)
{
    const struct sp_file_identity *a = &file->identity, *b = &map->file;
    return file->flags == map->flags && a->size == b->size && a->mtime_ns == b->mtime_ns &&
           a->inode == b->inode && a->build_id.size == b->build_id.size &&
           (!b->build_id.size || !memcmp(a->build_id.data, b->build_id.data, b->build_id.size)) &&
           !strcmp(file->path, map->path);
}

/* One allocation holds the file, its path and its build ID. NULL without memory. */
static struct sp_tracked_file *intern_file(struct sp_tracker *tracker,
                                           const struct sp_map_record *map)
{
    size_t path_size = strlen(map->path) + 1;
    struct sp_bytes id = map->file.build_id;
    uint64_t hash = sp_hash(map->path, path_size) ^ map->file.inode ^ map->file.mtime_ns ^
                    (id.size ? sp_hash(id.data, id.size) : 0);
    struct sp_map_entry *entry = sp_map_insert(&tracker->files, hash);
    if (!entry)
        return NULL;
    for (struct sp_tracked_file *file = entry->pointer; file; file = file->same_hash)
        if (is_same_file(file, map))
            return file;

    struct sp_tracked_file *file = malloc(sizeof *file + path_size + id.size);
    if (!file)
        return NULL;
    char *path = memcpy(file + 1, map->path, path_size);
    *file = (struct sp_tracked_file){
        .path = path, .identity = map->file, .flags = map->flags, .same_hash = entry->pointer};
    file->identity.build_id.data = id.size ? memcpy(path + path_size, id.data, id.size) : NULL;
    tracker->file_count++;
    return entry->pointer = file;
}

/* Frees the chain's files that are not in use, and returns the rest. */
static struct sp_tracked_file *sweep_chain(struct sp_tracker *tracker,
                                           struct sp_tracked_file *chain)
{
    struct sp_tracked_file *kept = NULL;
    for (struct sp_tracked_file *file = chain, *next; file; file = next) {
        next = file->same_hash;
        if (file->in_use) {
            file->in_use = false;
            file->same_hash = kept;
            kept = file;
        } else {
            free(file);
            tracker->file_count--;
        }
    }
    return kept;
}

/* Ranges are split and copied without telling their files, so those are collected, not counted. */
static struct sp_error *sweep_files(struct sp_tracker *tracker)
{
    SP_AUTO_VECTOR SP_VECTOR(uint64_t) emptied = {0};
    SP_TRY(sp_vector_reserve(&emptied, tracker->files.count));
    SP_MAP_FOR_EACH (entry, &tracker->processes) {
        const struct sp_tracked_process *process = entry->pointer;
        SP_FOR_EACH (range, &process->mappings.ranges)
            ((struct sp_tracked_file *)range->value)->in_use = true;
    }
    SP_MAP_FOR_EACH (entry, &tracker->files) {
        entry->pointer = sweep_chain(tracker, entry->pointer);
        if (!entry->pointer && emptied.items)
            emptied.items[emptied.count++] = entry->key;
    }
    SP_FOR_EACH (hash, &emptied)
        sp_map_remove(&tracker->files, *hash);
    tracker->sweep_at = 2 * tracker->file_count;
    return NULL;
}

static struct sp_error *follow_map(struct sp_tracker *tracker, const struct sp_record *record)
{
    if (tracker->file_count > FILES_BEFORE_FIRST_SWEEP + tracker->sweep_at)
        SP_TRY(sweep_files(tracker));
    struct sp_map_record map = record->map;
    if (!map.path)
        map.path = "";
    struct sp_tracked_process *process = find_or_start_process(tracker, record);
    struct sp_tracked_file *file = intern_file(tracker, &map);
    SP_TRY_ALLOC(process && file);
    return sp_range_map_put(&process->mappings,
                            (struct sp_range){map.start, map.start + map.size, map.offset, file});
}

static void follow_switch(struct sp_tracker *tracker, const struct sp_record *record)
{
    struct sp_tracked_thread *thread = find_thread(tracker, record->pid, record->tid);
    if (!thread)
        return;
    thread->last_switch = record->context_switch;
    if (!(record->context_switch.flags & SP_SWITCH_OUT))
        free(SP_TAKE(thread->wait_stack));
}

struct sp_error *sp_tracker_apply(struct sp_tracker *tracker, const struct sp_record *record)
{
    switch (record->type) {
    case SP_RECORD_FORK:
        return follow_fork(tracker, record);
    case SP_RECORD_EXEC:
        return follow_exec(tracker, record);
    case SP_RECORD_THREAD_NAME:
        return follow_name(tracker, record);
    case SP_RECORD_COMMAND:
        return set_command(sp_tracker_process(tracker, record->pid), record->task.name);
    case SP_RECORD_EXIT:
        follow_exit(tracker, record);
        return NULL;
    case SP_RECORD_LIVE_PROCESS:
        return follow_live_process(tracker, record);
    case SP_RECORD_LIVE_THREAD:
        return state_thread(find_or_start_process(tracker, record), record->tid,
                            record->task.start_ns, record->task.name);
    case SP_RECORD_MAP:
        return follow_map(tracker, record);
    case SP_RECORD_SWITCH:
        follow_switch(tracker, record);
        return NULL;
    default:
        return NULL;
    }
}

static const void *append(uint8_t **end, const void *data, size_t size)
{
    *end += size;
    return size ? memcpy(*end - size, data, size) : NULL;
}

struct sp_error *sp_tracker_keep_wait_stack(struct sp_tracker *tracker,
                                            const struct sp_record *record)
{
    struct sp_tracked_thread *thread = find_thread(tracker, record->pid, record->tid);
    if (!thread)
        return NULL;
    const struct sp_sample_record *sample = &record->sample;
    size_t kernel_size = sample->kernel_chain_length * sizeof(uint64_t);
    size_t user_size = sample->user_chain_length * sizeof(uint64_t);
    struct sp_bytes far = {0};
    if (sample->flags & SP_SAMPLE_HAS_FAR_STACK)
        far = sample->far_stack.words;
    struct sp_bytes python = {0};
    if (sample->flags & SP_SAMPLE_HAS_PYTHON_FRAMES)
        python = sample->python_frames;
    struct sp_record *copy = malloc(sizeof *copy + kernel_size + user_size + sample->stack.size +
                                    far.size + python.size);
    SP_TRY_ALLOC(copy);
    *copy = *record;
    uint8_t *end = (uint8_t *)(copy + 1);
    copy->sample.kernel_chain = append(&end, sample->kernel_chain, kernel_size);
    copy->sample.user_chain = append(&end, sample->user_chain, user_size);
    copy->sample.stack.data = append(&end, sample->stack.data, sample->stack.size);
    copy->sample.far_stack.words.data = append(&end, far.data, far.size);
    copy->sample.python_frames.data = append(&end, python.data, python.size);
    free(thread->wait_stack);
    thread->wait_stack = copy;
    return NULL;
}

void sp_tracker_free(struct sp_tracker *tracker)
{
    for (struct sp_map_entry *entry; (entry = sp_map_next(&tracker->processes, NULL));)
        forget_process(tracker, (uint32_t)entry->key);
    SP_MAP_FOR_EACH (entry, &tracker->files)
        entry->pointer = sweep_chain(tracker, entry->pointer);
    sp_map_free(&tracker->processes);
    sp_map_free(&tracker->files);
    *tracker = (struct sp_tracker){0};
}
