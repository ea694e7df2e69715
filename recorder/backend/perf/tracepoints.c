#include "recorder/backend/perf/tracepoints.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "recorder/target/proc.h"

/* The same on every architecture, and newer than some headers that we build with. */
enum {
    CALL_FSOPEN = 430,
    CALL_FSCONFIG = 431,
    CALL_FSMOUNT = 432,
    FS_CLOSE_ON_EXEC = 1,
    FS_CREATE = 6,
};

#define FIRST_PID_NAMESPACE_INODE 0xEFFFFFFCU

enum {
    SAMPLE_HEAD_SIZE = 40, /* the header, and SP_RING_SAMPLE_TYPE */
    /* How the data of every tracepoint starts. */
    FLAGS_OFFSET = 2,
    CURRENT_TID_OFFSET = 4,
    IN_INTERRUPT = 0x08 | 0x10 | 0x40, /* hard, soft, or not maskable */
};

static bool read_ids(struct sp_tracepoints *tracepoints, const char *root)
{
    static const char *const names[] = {"waking", "wakeup", "switch"};
    for (size_t i = 0; i < SP_TRACEPOINT_COUNT; i++) {
        char path[96], format[2048];
        snprintf(path, sizeof path, "%s/events/sched/sched_%s/format", root, names[i]);
        if (!sp_read_small_file(path, format, sizeof format))
            return false;
        const char *id = strstr(format, "ID: ");
        if (!id)
            return false;
        tracepoints->ids[i] = strtoull(id + strlen("ID: "), NULL, 10);
        const char *woken = strstr(format, " pid;\toffset:");
        if (woken)
            tracepoints->woken_offset = strtoul(strchr(woken, ':') + 1, NULL, 10);
    }
    return tracepoints->woken_offset != 0;
}

/* fsmount puts the mount in a namespace of its own, which ends with the descriptor. */
static bool read_ids_from_own_mount(struct sp_tracepoints *tracepoints)
{
    SP_AUTO_CLOSE int context = (int)syscall(CALL_FSOPEN, "tracefs", FS_CLOSE_ON_EXEC);
    if (context < 0 || syscall(CALL_FSCONFIG, context, FS_CREATE, NULL, NULL, 0))
        return false;
    SP_AUTO_CLOSE int mount = (int)syscall(CALL_FSMOUNT, context, FS_CLOSE_ON_EXEC, 0);
    char root[32];
    snprintf(root, sizeof root, "/proc/self/fd/%d", mount);
    return read_ids(tracepoints, root);
}

bool sp_tracepoints_find(struct sp_tracepoints *tracepoints)
{
    struct stat namespace;
    tracepoints->in_pid_namespace =
        stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != FIRST_PID_NAMESPACE_INODE;
    return read_ids(tracepoints, "/sys/kernel/tracing") || read_ids_from_own_mount(tracepoints);
}

void sp_tracepoints_free(struct sp_tracepoints *tracepoints)
{
    sp_map_free(&tracepoints->local_tids);
    sp_map_free(&tracepoints->global_tids);
}

static struct sp_bytes data_of(const struct perf_event_attr *attributes, struct sp_bytes bytes)
{
    struct sp_cursor sample = sp_cursor_at(bytes, SAMPLE_HEAD_SIZE);
    if (attributes->sample_type & PERF_SAMPLE_CALLCHAIN)
        sp_cursor_take(&sample, sp_cursor_u64(&sample) * sizeof(uint64_t));
    struct sp_cursor data = sp_cursor_slice(&sample, sp_cursor_u32(&sample));
    return (struct sp_bytes){data.data, data.size};
}

/* 0 if the data is too short. */
static uint32_t field_at(struct sp_bytes data, size_t offset, size_t size)
{
    struct sp_cursor field = sp_cursor_at(data, offset);
    return (uint32_t)sp_cursor_integer(&field, size);
}

struct sp_error *sp_tracepoints_translate(struct sp_tracepoints *tracepoints,
                                          const struct perf_event_attr *attributes,
                                          struct sp_bytes bytes, struct sp_record *record)
{
    struct sp_bytes data = data_of(attributes, bytes);
    if (attributes->config == tracepoints->ids[SP_TRACEPOINT_SWITCH]) {
        uint32_t global_tid = field_at(data, CURRENT_TID_OFFSET, sizeof global_tid);
        record->type = 0;
        SP_TRY(sp_map_set(&tracepoints->global_tids, record->tid, global_tid));
        return sp_map_set(&tracepoints->local_tids, global_tid, record->tid);
    }

    struct sp_wakeup_record wakeup = {0};
    if (attributes->config == tracepoints->ids[SP_TRACEPOINT_WAKEUP]) {
        wakeup.flags = SP_WAKEUP_WITHDRAWN;
    } else if (!(field_at(data, FLAGS_OFFSET, 1) & IN_INTERRUPT)) {
        wakeup.waker_pid = record->pid;
        wakeup.waker_tid = record->tid;
        if (attributes->sample_type & PERF_SAMPLE_CALLCHAIN) {
            tracepoints->waker_stack = *record;
            wakeup.stack = &tracepoints->waker_stack;
        }
    }
    uint32_t tid = field_at(data, tracepoints->woken_offset, sizeof tid);
    if (tracepoints->in_pid_namespace) {
        const struct sp_map_entry *local = sp_map_find(&tracepoints->local_tids, tid);
        tid = local ? (uint32_t)local->value : 0;
    }
    record->type = tid ? SP_RECORD_WAKEUP : 0;
    record->pid = 0;
    record->tid = tid;
    record->wakeup = wakeup;
    return NULL;
}

void sp_tracepoints_forget(struct sp_tracepoints *tracepoints, uint32_t tid)
{
    const struct sp_map_entry *global = sp_map_find(&tracepoints->global_tids, tid);
    if (!global)
        return;
    sp_map_remove(&tracepoints->local_tids, global->value);
    sp_map_remove(&tracepoints->global_tids, tid);
}
