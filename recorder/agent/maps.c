/* sp-rec reads a process's mappings itself, after the samples that need them. So the agent has only
 * to save them before they go: at dlclose, exec and exit. dlopen is not wrapped, which would make
 * the agent its caller and change where it searches. */
#include <dlfcn.h>
#include <fcntl.h>

#include "recorder/agent/agent.h"

static bool is_executable_line(const char *line, const char *end)
{
    while (line < end && *line != ' ')
        line++;
    return end - line > 3 && line[3] == 'x';
}

/* Of the text from `*kept` to `end`, keeps the executable mappings and an unfinished last line.
 * Moves `*kept` past the former, and returns the new end. */
static char *filter_lines(char **kept, const char *end)
{
    char *out = *kept;
    for (const char *in = out; in < end; in++)
        if ((*out++ = *in) == '\n') {
            if (is_executable_line(*kept, out))
                *kept = out;
            out = *kept;
        }
    return out;
}

void sp_send_maps(void)
{
    /* /proc/self/maps is empty once the first thread has ended. */
    long fd = sp_syscall(openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        fd = sp_syscall(openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    struct sp_slot slot;
    struct sp_value_message *message =
        sp_begin_message(&slot, SP_MESSAGE_MAPS, SP_CHANNEL_LARGEST_MESSAGE, SP_WAIT_BRIEFLY);
    if (message) {
        message->value = sp_agent_clock_ns(CLOCK_MONOTONIC);
        char *kept = message->text, *end = kept;
        const char *limit = (char *)message + SP_CHANNEL_LARGEST_MESSAGE;
        for (long got; (got = sp_syscall(read, fd, end, limit - end)) > 0;)
            end = filter_lines(&kept, end + got);
        message->header.size = kept - (char *)message;
        sp_send(&slot);
    }
    sp_syscall(close, fd);
}

SP_EXPORT int dlclose(void *handle)
{
    if (!sp_agent_is_backend() || sp_thread.in_dlclose)
        return SP_NEXT(dlclose)(handle);
    sp_send_maps();
    sp_thread.in_dlclose = true;
    int result = SP_NEXT(dlclose)(handle);
    sp_thread.in_dlclose = false;
    /* A rebuilt library may come back with the same address, path and inode. */
    sp_send_maps();
    return result;
}
