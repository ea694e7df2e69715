#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "analyze/source/perf_data/source.h"
#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "formats/base/text.h"

enum {
    START_TIME_FIELD = 22, /* of /proc/PID/stat */
    PATH_ROOM = 64,
};

/* The wall-clock time at which the pid's present holder started; 0 if there is none. */
static uint64_t start_of_holder(uint32_t pid)
{
    char path[PATH_ROOM], text[1024] = "";
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/stat", pid);
    SP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, text, sizeof text - 1) < 0)
        return 0;
    const char *field = strrchr(text, ')');
    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    if (!field)
        return 0;
    uint64_t tick_ns = SP_NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    return sp_clock_ns(CLOCK_REALTIME) - sp_clock_ns(CLOCK_BOOTTIME) +
           strtoull(field, NULL, 10) * tick_ns;
}

/* Whether the file was written while the recorded process held the pid. */
static bool is_fresh(const struct sp_perf_source *self, uint32_t pid, struct sp_file_times times)
{
    const struct sp_perf_origin *origin = &self->origin;
    if (!origin->has_bounds)
        return false;
    const struct sp_map_entry *started = sp_map_find(&self->started_ns, pid);
    uint64_t holder_start = start_of_holder(pid);
    bool still_runs = holder_start && holder_start <= sp_perf_origin_latest(origin, self->now_ns);
    uint64_t start =
        (started ? started->value : self->source.recording.origin_ns) + origin->least_offset_ns;
    if (still_runs)
        return times.modified_ns >= (started ? start : holder_start - 20 * SP_NS_PER_MS);
    if (times.modified_ns < start || holder_start)
        return times.modified_ns >= start && times.modified_ns < holder_start;
    /* One that perf attached to may have gone on writing to the file that it already had. */
    uint64_t last_proof = !started && times.created_ns ? times.created_ns : times.modified_ns;
    return last_proof <= origin->finished_unix_ns;
}

static struct sp_error *refuse(struct sp_perf_source *self, const char *path, const char *advice)
{
    return sp_perf_send_note(self, (struct sp_note_record){.severity = SP_SEVERITY_INFO,
                                                           .kind = "jit_map_not_used",
                                                           .subject = path,
                                                           .advice = advice});
}

static struct sp_error *send_if_fresh(struct sp_perf_source *self, uint32_t pid,
                                      enum sp_file_role role, const char *path)
{
    struct sp_map_entry *sent = sp_map_insert(&self->jit_files_sent, pid);
    SP_TRY_ALLOC(sent);
    if (sent->value >> role & 1)
        return NULL;
    sent->value |= 1U << role;

    struct stat named;
    struct statx opened;
    struct sp_file_times times;
    if (lstat(path, &named) != 0)
        return NULL;
    SP_AUTO_CLOSE int fd = S_ISREG(named.st_mode) ? sp_open_regular(AT_FDCWD, path, NULL) : -1;
    if (fd < 0 || !sp_file_status(fd, "", &opened, &times) || opened.stx_ino != named.st_ino)
        return refuse(self, path, "it is not a regular file that this user can read");
    /* Anybody can write to the directory. Only root can have recorded another user's process. */
    if (opened.stx_uid && self->origin.owner && opened.stx_uid != self->origin.owner &&
        opened.stx_uid != geteuid())
        return refuse(self, path, "it belongs to another user");
    if (!is_fresh(self, pid, times))
        return refuse(self, path,
                      "its times do not show that the recorded process wrote it; analyze while "
                      "the process runs, or record with sp-rec");
    const struct perf_event_attr *attr = &self->file->events.items[0].attr;
    if (role == SP_FILE_JITDUMP && (!attr->use_clockid || attr->clockid != CLOCK_MONOTONIC))
        return refuse(self, path, "its times are on another clock; give perf record -k mono");
    return sp_perf_send_file(self, role, sp_process_key(pid, 0).text, SP_TAKE_FD(fd));
}

static bool may_hold_generated_code(const char *path)
{
    static const char *const starts[] = {
        "//anon", "/anon_hugepage", "/dev/zero", "/memfd:", "/SYSV", "[anon", "[heap]"};
    for (size_t i = 0; i < SP_COUNT_OF(starts); i++)
        if (sp_starts_with(path, starts[i]))
            return true;
    return false;
}

struct sp_error *sp_perf_send_jit_files(struct sp_perf_source *self, const struct sp_record *map)
{
    char name[PATH_ROOM];
    if (self->origin.other_host)
        return NULL;
    snprintf(name, sizeof name, "/jit-%" PRIu32 ".dump", map->pid);
    if (sp_ends_with(map->map.path, name))
        return send_if_fresh(self, map->pid, SP_FILE_JITDUMP, map->map.path);
    if (!may_hold_generated_code(map->map.path))
        return NULL;
    snprintf(name, sizeof name, "/tmp/perf-%" PRIu32 ".map", map->pid);
    return send_if_fresh(self, map->pid, SP_FILE_PERF_MAP, name);
}
