#include "recorder/capture/jit_owner.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "formats/base/clock.h"
#include "recorder/capture/mapped_file.h"
#include "recorder/target/proc.h"

enum {
    START_TIME_FIELD = 22, /* of /proc/PID/stat */
};

static uint64_t last_number_of(const char *status, const char *label, uint64_t otherwise)
{
    const char *line = status ? strstr(status, label) : NULL;
    if (!line)
        return otherwise;
    const char *end = strchrnul(line + 1, '\n'), *tab = memrchr(line, '\t', (size_t)(end - line));
    return tab ? strtoull(tab, NULL, 10) : otherwise;
}

/* Now, if that is unknown, so that no old file passes. */
static uint64_t fork_time(uint32_t pid)
{
    SP_AUTO_BUFFER struct sp_buffer buffer = {0};
    const char *text = sp_proc_read(pid, 0, "stat", &buffer),
               *field = text ? strrchr(text, ')') : NULL;
    for (int i = 2; field && i < START_TIME_FIELD; i++)
        field = strchr(field + 1, ' ');
    uint64_t now = sp_clock_ns(CLOCK_REALTIME);
    uint64_t tick_ns = SP_NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    return field ? now - sp_clock_ns(CLOCK_BOOTTIME) + strtoull(field, NULL, 10) * tick_ns : now;
}

void sp_jit_owner_learn(uint32_t task, uint32_t pid, uint64_t started_ns,
                        struct sp_jit_owner *owner)
{
    SP_AUTO_BUFFER struct sp_buffer buffer = {0};
    const char *status = sp_proc_read(task, 0, "status", &buffer);
    /* Files are stamped with the time of the last tick, which can itself be late. */
    struct timespec tick = {0};
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    uint64_t born_ns = started_ns ? sp_file_clock_at(started_ns) : fork_time(pid);
    *owner = (struct sp_jit_owner){.own_pid = (uint32_t)last_number_of(status, "\nNStgid:", pid),
                                   .uid = (uid_t)last_number_of(status, "\nUid:", geteuid()),
                                   .born_ns = born_ns - 2 * sp_timespec_ns(tick)};
}

int sp_jit_owner_open_map_directory(uint32_t task)
{
    static const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
    char path[48];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/root", task);
    SP_AUTO_CLOSE int root = sp_proc_is_ours() ? open(path, flags) : -1;
    if (root < 0)
        return open("/tmp", flags);
    int directory = openat(root, "tmp", flags | O_NOFOLLOW);
    if (directory >= 0)
        return directory;
    struct open_how how = {.flags = flags, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    return (int)syscall(SYS_openat2, root, "tmp", &how, sizeof how);
}

bool sp_jit_owner_wrote(const struct sp_jit_owner *owner, const struct stat *status)
{
    /* A daemon may have made the file before it gave up root. */
    bool owned = status->st_uid == owner->uid || (status->st_uid == 0 && status->st_mode & S_IROTH);
    return S_ISREG(status->st_mode) && owned && status->st_nlink <= 1 &&
           sp_timespec_ns(status->st_mtim) >= owner->born_ns;
}
