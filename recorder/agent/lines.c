#include "recorder/agent/lines.h"

#include <fcntl.h>

#include "recorder/agent/calls.h"

bool sp_read_lines(const char *path, void (*take)(const char *line, void *context), void *context)
{
    long fd = sp_syscall(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    char text[512] = "", line[64] = "";
    size_t length = 0;
    long size;
    do {
        size = sp_syscall(read, fd, text, sizeof text);
        for (long i = 0; i < size; i++) {
            if (text[i] == '\n') {
                line[length] = '\0';
                length = 0;
                take(line, context);
            } else if (length < sizeof line - 1) {
                line[length++] = text[i];
            }
        }
    } while (size > 0);
    sp_syscall(close, fd);
    return size == 0;
}

uint64_t sp_take_number(const char **text, unsigned base)
{
    static const char digits[] = "0123456789abcdef";
    uint64_t value = 0;
    while (**text) {
        unsigned digit = strchrnul(digits, *(*text)++) - digits;
        if (digit >= base)
            break;
        value = value * base + digit;
    }
    return value;
}

static void take_status_line(const char *line, void *context)
{
    static const char mode[] = "Seccomp:\t2", filters[] = "Seccomp_filters:\t";
    unsigned *count = context;
    if (strcmp(line, mode) == 0) {
        *count = 1;
    } else if (strncmp(line, filters, sizeof filters - 1) == 0) {
        line += sizeof filters - 1;
        *count = sp_take_number(&line, 10);
    }
}

unsigned sp_count_filters(void)
{
    unsigned count = 0;
    sp_read_lines("/proc/thread-self/status", take_status_line, &count);
    return count;
}
