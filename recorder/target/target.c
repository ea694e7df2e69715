#include "recorder/target/target.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "formats/base/file.h"
#include "formats/base/map.h"
#include "recorder/target/proc.h"

enum {
    MAX_LIST_BYTES = 64 << 20,
    MAX_CGROUP_DEPTH = 64,
};

SP_DEFINE_AUTO(DIR, closedir)

static struct sp_error *list_numbered_entries(const char *path, struct sp_pids *numbers)
{
    SP_AUTO(closedir) DIR *directory = opendir(path);
    if (!directory)
        return errno == EMFILE || errno == ENOMEM ? sp_error_os(errno, "cannot list %s", path)
                                                  : NULL;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        uint32_t number = (uint32_t)strtoul(entry->d_name, NULL, 10);
        if (number)
            SP_TRY(sp_vector_push(numbers, number));
    }
    return NULL;
}

struct sp_error *sp_list_threads(uint32_t pid, struct sp_pids *threads)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/task", pid);
    return list_numbered_entries(path, threads);
}

static struct sp_error *parse_numbers(const char *text, struct sp_pids *numbers)
{
    for (char *end; text; text = end) {
        uint32_t number = (uint32_t)strtoul(text, &end, 10);
        if (end == text)
            break;
        if (number)
            SP_TRY(sp_vector_push(numbers, number));
    }
    return NULL;
}

/* Takes ownership of the descriptor. Cgroups may vanish meanwhile. */
static struct sp_error *list_cgroup(int fd, unsigned depth, struct sp_pids *processes)
{
    SP_AUTO(closedir) DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        sp_close_at_scope_end(&fd);
    if (!directory || depth > MAX_CGROUP_DEPTH)
        return NULL;
    SP_AUTO_CLOSE int list_fd = openat(fd, "cgroup.procs", O_RDONLY | O_CLOEXEC);
    SP_AUTO_BUFFER struct sp_buffer list = {0};
    sp_error_destroy(sp_read_rest(list_fd, MAX_LIST_BYTES, &list, "cgroup.procs"));
    SP_TRY(parse_numbers(sp_buffer_string(&list), processes));
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
            strcmp(entry->d_name, "..") != 0)
            SP_TRY(list_cgroup(openat(fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                               depth + 1, processes));
    return NULL;
}

/* `parents` is NULL where the kernel lists each thread's children itself. */
static struct sp_error *list_children(uint32_t pid, const struct sp_map *parents,
                                      struct sp_pids *children)
{
    if (parents) {
        SP_MAP_FOR_EACH (entry, parents)
            if (entry->value == pid)
                SP_TRY(sp_vector_push(children, (uint32_t)entry->key));
        return NULL;
    }
    SP_AUTO_VECTOR struct sp_pids threads = {0};
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    SP_TRY(sp_list_threads(pid, &threads));
    SP_FOR_EACH (tid, &threads)
        SP_TRY(parse_numbers(sp_proc_read(pid, *tid, "children", &text), children));
    return NULL;
}

static struct sp_error *read_parents(struct sp_map *parents)
{
    SP_AUTO_VECTOR struct sp_pids all = {0};
    SP_TRY(list_numbered_entries("/proc", &all));
    SP_FOR_EACH (pid, &all) {
        struct sp_task_status status;
        if (sp_proc_task_status(*pid, *pid, &status))
            SP_TRY(sp_map_set(parents, *pid, status.parent_pid));
    }
    return NULL;
}

static struct sp_error *list_descendants(const struct sp_target *target, struct sp_pids *processes)
{
    SP_AUTO_MAP struct sp_map parents = {0}, seen = {0};
    bool must_scan = access("/proc/thread-self/children", R_OK) != 0;
    if (must_scan)
        SP_TRY(read_parents(&parents));
    SP_AUTO_VECTOR struct sp_pids queue = {0};
    SP_FOR_EACH (pid, &target->pids)
        SP_TRY(sp_vector_push(&queue, *pid));
    /* The supervisor, and so all of sp-rec, may descend from a target. */
    SP_TRY(sp_map_set(&seen, (uint32_t)getppid(), true));
    SP_TRY(sp_map_set(&seen, target->keeper_pid, true));
    for (size_t next = 0; next < queue.count; next++) {
        uint32_t pid = queue.items[next];
        if (sp_map_find(&seen, pid))
            continue;
        SP_TRY(sp_map_set(&seen, pid, true));
        SP_TRY(sp_vector_push(processes, pid));
        SP_TRY(list_children(pid, must_scan ? &parents : NULL, &queue));
    }
    return NULL;
}

struct sp_error *sp_target_list(const struct sp_target *target, struct sp_pids *processes)
{
    switch (target->kind) {
    case SP_TARGET_PIDS:
        return list_descendants(target, processes);
    case SP_TARGET_CGROUP:
        return list_cgroup(open(target->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC), 0, processes);
    case SP_TARGET_ALL:
        return list_numbered_entries("/proc", processes);
    default:
        return NULL;
    }
}

static struct sp_error *check_cgroup(const char *path)
{
    struct statfs file_system;
    SP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstatfs(fd, &file_system))
        return sp_error_os(errno, "cannot open the cgroup %s", path);
    if (file_system.f_type != CGROUP2_SUPER_MAGIC && file_system.f_type != CGROUP_SUPER_MAGIC)
        return sp_error_new("%s is not a cgroup; give a directory under /sys/fs/cgroup", path);
    return NULL;
}

struct sp_error *sp_target_resolve(struct sp_target *target)
{
    if (target->kind != SP_TARGET_COMMAND && !sp_proc_is_ours())
        return sp_error_new("/proc does not show this PID namespace; mount it, as in "
                            "`mount -t proc proc /proc`");
    if (target->kind == SP_TARGET_CGROUP)
        return check_cgroup(target->cgroup);
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    SP_FOR_EACH (pid, &target->pids) {
        const char *status = sp_proc_read(*pid, 0, "status", &text);
        const char *field = status ? strstr(status, "\nTgid:") : NULL;
        if (!field)
            return sp_error_os(ESRCH, "cannot attach to process %u", *pid);
        *pid = (uint32_t)strtoul(field + strlen("\nTgid:"), NULL, 10);
    }
    return NULL;
}
