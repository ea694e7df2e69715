/* An agent in a nested pid namespace knows only its inner IDs. It waits for a drain after each
 * message that introduces a thread, so the thread can be found in /proc, which lists all its IDs.
 */
#include <stdio.h>

#include "formats/base/file.h"
#include "recorder/backend/preload/translator.h"

static uint64_t key_of(uint32_t pid_namespace, uint32_t id)
{
    return (uint64_t)pid_namespace << 32 | id;
}

/* The ID of a thread in its own namespace, or 0. */
static uint32_t read_inner_id(uint32_t tid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/status", tid);
    SP_AUTO_BUFFER struct sp_buffer status = {0};
    SP_AUTO(sp_error_destroy) struct sp_error *error = sp_read_file(path, 1 << 20, &status);
    char *text = error ? NULL : sp_buffer_string(&status);
    char *line = text ? strstr(text, "\nNSpid:\t") : NULL;
    if (!line)
        return 0;
    *strchrnul(line + 1, '\n') = '\0';
    return strtoul(strrchr(line, '\t'), NULL, 10);
}

DIR *sp_open_threads(uint32_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/task", pid);
    return opendir(path);
}

uint32_t sp_next_task_id(DIR *directory)
{
    uint32_t id = 0;
    for (const struct dirent *entry; !id && directory && (entry = readdir(directory));)
        id = strtoul(entry->d_name, NULL, 10);
    return id;
}

static struct sp_error *read_outer_ids(struct sp_map *outer_ids, uint32_t pid_namespace)
{
    SP_AUTO(closedir) DIR *processes = opendir("/proc");
    for (uint32_t pid; (pid = sp_next_task_id(processes));) {
        char path[64];
        struct stat status;
        snprintf(path, sizeof path, "/proc/%u/ns/pid", pid);
        if (stat(path, &status) != 0 || status.st_ino != pid_namespace)
            continue;
        SP_AUTO(closedir) DIR *threads = sp_open_threads(pid);
        for (uint32_t tid; (tid = sp_next_task_id(threads));)
            SP_TRY(sp_map_set(outer_ids, key_of(pid_namespace, read_inner_id(tid)), tid));
    }
    return NULL;
}

static uint32_t outer_id(const struct sp_map *outer_ids, uint32_t pid_namespace, uint32_t id)
{
    const struct sp_map_entry *entry = sp_map_find(outer_ids, key_of(pid_namespace, id));
    if (id && entry)
        return entry->value;
    return 0;
}

static void convert(const struct sp_map *outer_ids, struct sp_message *message)
{
    uint32_t inner = message->pid_namespace;
    message->pid_namespace = 0;
    message->pid = outer_id(outer_ids, inner, message->pid);
    message->tid = outer_id(outer_ids, inner, message->tid);
    if (message->kind <= SP_MESSAGE_EXIT) {
        struct sp_task_message *task = (void *)message;
        task->parent_pid = outer_id(outer_ids, inner, task->parent_pid);
        task->parent_tid = outer_id(outer_ids, inner, task->parent_tid);
    } else if (message->kind == SP_MESSAGE_EXEC || message->kind == SP_MESSAGE_EXEC_FAILED) {
        struct sp_exec_message *exec = (void *)message;
        exec->pid = outer_id(outer_ids, inner, exec->pid);
    } else if (message->kind == SP_MESSAGE_VFORK || message->kind == SP_MESSAGE_REAPED) {
        struct sp_child_message *child = (void *)message;
        child->pid = outer_id(outer_ids, inner, child->pid);
    }
}

struct sp_error *sp_convert_ids(struct sp_translator *translator)
{
    enum {
        MOST_NAMESPACES_A_ROUND = 64
    };
    struct sp_inbox *inbox = &translator->inbox;
    SP_AUTO_MAP struct sp_map scanned = {0};
    SP_FOR_EACH (item, &inbox->messages) {
        uint32_t inner = (*item)->pid_namespace;
        if (!inner || (*item)->kind > SP_MESSAGE_EXEC || sp_map_find(&scanned, inner) ||
            scanned.count == MOST_NAMESPACES_A_ROUND)
            continue;
        SP_TRY(sp_map_set(&scanned, inner, 1));
        SP_TRY(read_outer_ids(&translator->outer_ids, inner));
    }
    size_t kept = 0;
    SP_FOR_EACH (item, &inbox->messages) {
        if ((*item)->pid_namespace)
            convert(&translator->outer_ids, *item);
        if ((*item)->pid && (*item)->tid)
            inbox->messages.items[kept++] = *item;
    }
    inbox->malformed += inbox->messages.count - kept;
    inbox->messages.count = kept;
    return NULL;
}
