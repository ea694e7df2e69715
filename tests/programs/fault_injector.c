/* Preloaded into a program. FAIL_ALLOCATION=N or FAIL_WRITE=N fails the Nth such
 * call, and SIGNAL=S raises that signal at the write instead. At exit, REPORT gets the numbers of
 * allocations, of writes, and of blocks that were never freed. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

static _Atomic long allocations, writes, live_blocks;
static long failing_allocation, failing_write, signal_number;

static long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

__attribute__((constructor)) static void read_settings(void)
{
    failing_allocation = setting("FAIL_ALLOCATION");
    failing_write = setting("FAIL_WRITE");
    signal_number = setting("SIGNAL");
    allocations = 0;
}

__attribute__((destructor)) static void report(void)
{
    const long counted[] = {allocations, writes};
    failing_allocation = failing_write = 0;
    fflush(NULL);
    FILE *file = fopen(getenv("REPORT") ? getenv("REPORT") : "/dev/null", "w");
    if (!file)
        return;
    setvbuf(file, NULL, _IONBF, 0);
    fclose(stdout);
    fprintf(file, "%ld %ld %ld\n", counted[0], counted[1], live_blocks);
    fclose(file);
}

static bool allocation_fails(void)
{
    if (++allocations != failing_allocation)
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    live_blocks += block != NULL;
    return block;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
void *malloc(size_t size)
{
    return allocation_fails() ? NULL : counted(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return allocation_fails() ? NULL : counted(__libc_calloc(count, size));
}

void *realloc(void *block, size_t size)
{
    if (!block)
        return malloc(size);
    live_blocks -= !size;
    return size && allocation_fails() ? NULL : __libc_realloc(block, size);
}

void free(void *block)
{
    live_blocks -= block != NULL;
    __libc_free(block);
}

static bool write_fails(void)
{
    if (++writes != failing_write)
        return false;
    errno = ENOSPC;
    return !signal_number || kill(getpid(), (int)signal_number) != 0;
}

ssize_t write(int fd, const void *data, size_t size)
{
    return write_fails() ? -1 : syscall(SYS_write, fd, data, size);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
    return write_fails() ? -1 : syscall(SYS_pwrite64, fd, data, size, offset);
}

int fdatasync(int fd)
{
    return write_fails() ? -1 : (int)syscall(SYS_fdatasync, fd);
}

int rename(const char *from, const char *to)
{
    return write_fails() ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
