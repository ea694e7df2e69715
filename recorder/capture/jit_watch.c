#include "recorder/capture/jit_watch.h"

#include "formats/base/text.h"
#include "recorder/capture/mapped_file.h"

/* The pid in the name, or 0 if it is not a jitdump's. */
static uint64_t jitdump_pid(const char *path)
{
    const char *name = sp_base_name(path);
    return sp_starts_with(name, "jit-") && strstr(name, ".dump") ? strtoull(name + 4, NULL, 10) : 0;
}

/* Only the kernel's own pages and ELF files are sure not to. */
static bool may_hold_generated_code(const struct sp_map_record *map)
{
    if (map->path[0] == '[')
        return !sp_starts_with(map->path, "[v") && strcmp(map->path, "[uprobes]") != 0;
    return !map->file.size && !map->file.build_id.size;
}

static struct sp_error *follow(struct sp_jit_watch *watch, const struct sp_tracked_process *process,
                               enum sp_file_role role, int fd)
{
    if (fd < 0)
        return NULL;
    return sp_jit_file_create((struct sp_jit_filter){role, watch->scrub},
                              sp_process_key(process->pid, process->start_ns), &watch->owner, fd,
                              role == SP_FILE_PERF_MAP ? &watch->perf_map : &watch->jitdump);
}

struct sp_error *sp_jit_watch_mapping(struct sp_jit_watch *watch,
                                      const struct sp_tracked_process *process, uint32_t task,
                                      const struct sp_map_record *map)
{
    if (!may_hold_generated_code(map))
        return NULL;
    if (!watch->looked_for_map) {
        watch->looked_for_map = true;
        sp_jit_owner_learn(task, process->pid, watch->started_ns, &watch->owner);
        SP_TRY(follow(watch, process, SP_FILE_PERF_MAP, sp_jit_owner_open_map_directory(task)));
    }
    /* A forked child has its parent's jitdump mapped too. */
    struct sp_mapped_file file;
    if (watch->jitdump || jitdump_pid(map->path) != watch->owner.own_pid ||
        !sp_mapped_file_open(task, map, &file))
        return NULL;
    SP_AUTO_CLOSE int fd = file.fd;
    if (!sp_jit_owner_wrote(&watch->owner, &file.status))
        return NULL;
    return follow(watch, process, SP_FILE_JITDUMP, SP_TAKE_FD(fd));
}

struct sp_error *sp_jit_watch_poll(const struct sp_jit_watch *watch, uint32_t segment,
                                   struct sp_worker *worker)
{
    if (watch->perf_map)
        SP_TRY(sp_jit_file_poll(watch->perf_map, segment, worker));
    return watch->jitdump ? sp_jit_file_poll(watch->jitdump, segment, worker) : NULL;
}

struct sp_error *sp_jit_watch_finish(struct sp_jit_watch *watch, uint32_t segment,
                                     uint64_t ended_ns, struct sp_worker *worker)
{
    struct sp_error *error =
        sp_jit_file_finish(SP_TAKE(watch->perf_map), segment, ended_ns, worker);
    return sp_error_first(error,
                          sp_jit_file_finish(SP_TAKE(watch->jitdump), segment, ended_ns, worker));
}
