#include <fcntl.h>

#include "analyze/source/perf_data/source.h"
#include "formats/base/file.h"

enum {
    BYTES_WITH_BUILD_ID = 16384, /* linkers put it right after the headers */
};

static struct sp_error *send_live(struct sp_perf_source *self, enum sp_record_type type,
                                  uint32_t pid, uint32_t tid, const char *name)
{
    const struct sp_map_entry *parent = sp_map_find(&self->live_parents, pid);
    const struct sp_task_record task = {.parent_pid = parent ? (uint32_t)parent->value : 0,
                                        .start_ns = self->source.recording.origin_ns,
                                        .name = name};
    return sp_perf_send(self,
                        (struct sp_record){.type = type, .pid = pid, .tid = tid, .task = task});
}

/* Only once: it would forget the mappings, which may have come with another of its threads. */
static struct sp_error *send_live_process(struct sp_perf_source *self, uint32_t pid,
                                          const char *name)
{
    if (sp_map_find(&self->live_processes, pid))
        return NULL;
    SP_TRY(sp_map_set(&self->live_processes, pid, true));
    return send_live(self, SP_RECORD_LIVE_PROCESS, pid, pid, name);
}

static struct sp_error *send_made_up_task(struct sp_perf_source *self,
                                          const struct sp_record *record)
{
    const char *name = record->task.name;
    if (record->type == SP_RECORD_FORK && record->pid == record->tid)
        return sp_map_set(&self->live_parents, record->pid, record->task.parent_pid);
    /* This is perf's child as it waits to become the command. */
    if (record->type != SP_RECORD_THREAD_NAME || strcmp(name, "perf-exec") == 0)
        return NULL;
    SP_TRY(send_live_process(self, record->pid, record->pid == record->tid ? name : ""));
    SP_TRY(send_live(self, SP_RECORD_LIVE_THREAD, record->pid, record->tid, name));
    return sp_perf_send(self, *record);
}

struct sp_error *sp_perf_send_task(struct sp_perf_source *self, struct sp_record record,
                                   bool made_up)
{
    if (made_up && record.type != SP_RECORD_EXEC && record.type != SP_RECORD_EXIT)
        return send_made_up_task(self, &record);
    SP_TRY(sp_perf_send(self, record));
    if (record.type == SP_RECORD_EXIT && record.pid == record.tid)
        sp_map_remove(&self->started_ns, record.pid);
    if (record.type == SP_RECORD_EXEC ||
        (record.type == SP_RECORD_FORK && record.pid == record.tid))
        SP_TRY(sp_map_set(&self->started_ns, record.pid, self->now_ns));
    if (record.type != SP_RECORD_EXEC || !self->command)
        return NULL;
    record.type = SP_RECORD_COMMAND;
    record.task.name = SP_TAKE(self->command);
    return sp_perf_send(self, record);
}

enum file_state {
    FILE_UNKNOWN,
    FILE_UNCHANGED,
    FILE_CHANGED, /* while perf ran */
    FILE_OTHER,   /* it was there all along, but another was mapped */
};

/* Not by ctime, which perf changes as it links a binary into its cache. */
static enum file_state look_at_file(const struct sp_perf_source *self,
                                    const struct sp_map_record *map, struct sp_file_identity *found)
{
    struct statx status;
    struct sp_file_times times;
    if (self->origin.other_host || !sp_file_status(AT_FDCWD, map->path, &status, &times))
        return FILE_UNKNOWN;
    if (SP_MAX(times.created_ns, times.modified_ns) >
        sp_perf_origin_latest(&self->origin, self->now_ns))
        return SP_MAX(times.created_ns, times.modified_ns) <= self->origin.finished_unix_ns
                   ? FILE_CHANGED
                   : FILE_UNKNOWN;
    if (!map->file.inode && !self->origin.this_boot)
        return FILE_UNKNOWN;
    /* overlayfs may put a layer's number in the upper bits. */
    if (map->file.inode && (uint32_t)map->file.inode != (uint32_t)status.stx_ino)
        return FILE_OTHER;
    *found = (struct sp_file_identity){
        .size = status.stx_size, .mtime_ns = times.modified_ns, .inode = status.stx_ino};
    return FILE_UNCHANGED;
}

static struct sp_bytes listed_build_id(const struct sp_perf_source *self, const char *path)
{
    struct sp_bytes id = sp_perf_build_ids_find(&self->file->build_ids, path);
    return id.size ? id : sp_perf_build_ids_find(&self->late_build_ids, path);
}

static bool file_has_id(const char *path, struct sp_bytes id)
{
    uint8_t start[BYTES_WITH_BUILD_ID];
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, path, NULL);
    ssize_t size = fd < 0 ? 0 : read(fd, start, sizeof start);
    return size > 0 && memmem(start, (size_t)size, id.data, id.size);
}

/* perf reads the IDs as it ends, from whatever is then at each path. That is the wrong file if it
 * was replaced meanwhile, or if the process had another mount namespace and is gone. */
static bool is_id_of_other_file(const struct sp_perf_source *self, enum file_state state,
                                const char *path, struct sp_bytes id)
{
    return self->origin.this_boot &&
           (state == FILE_CHANGED || (state == FILE_OTHER && file_has_id(path, id)));
}

static bool starts_alike(struct sp_bytes a, struct sp_bytes b)
{
    size_t size = SP_MIN(a.size, b.size);
    return size && memcmp(a.data, b.data, size) == 0;
}

/* `false_id` is what a leaked flag made of the device and inode. perf lists that too. */
static void identify(const struct sp_perf_source *self, struct sp_map_record *map,
                     struct sp_bytes false_id)
{
    if (strcmp(map->path, "[vdso]") == 0) {
        map->offset = 0; /* old kernels give its address */
        map->file.build_id = map->start > UINT32_MAX ? self->origin.vdso_build_id
                                                     : listed_build_id(self, "[vdso32]");
        return;
    }
    if (map->file.build_id.size || map->path[0] != '/' || map->path[1] == '/')
        return;
    struct sp_file_identity found;
    enum file_state state = look_at_file(self, map, &found);
    struct sp_bytes id = listed_build_id(self, map->path);
    if (id.size && !starts_alike(id, false_id) && !is_id_of_other_file(self, state, map->path, id))
        map->file = (struct sp_file_identity){.build_id = id};
    else if (state == FILE_UNCHANGED)
        map->file = found;
    else
        map->flags |= SP_MAP_UNVERIFIED;
}

struct sp_error *sp_perf_send_map(struct sp_perf_source *self, const struct sp_perf_entry *entry,
                                  struct sp_record record, bool made_up)
{
    if (!record.pid)
        return NULL;
    if (made_up)
        SP_TRY(send_live_process(self, record.pid, "perf"));
    struct sp_bytes false_id = {0};
    uint64_t inode;
    if (!made_up && sp_perf_map_has_leaked_flag(entry->event, entry->raw.bytes, &inode)) {
        false_id = record.map.file.build_id;
        record.map.file = (struct sp_file_identity){.inode = inode};
    }
    identify(self, &record.map, false_id);
    SP_TRY(sp_perf_send_jit_files(self, &record));
    return sp_perf_send(self, record);
}
