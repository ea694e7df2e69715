/* Moves code as programs do to get huge pages, or puts other code in its place.
 *
 *   moved_text PART HOW [wait]
 *
 * PART is `hot`, the pages of `outer` and `leaf`; `text`, all the program's code; or `all`, its
 * headers too. HOW is `fixed`, `writable`, `mremap` or `memfd`, with `,other` to change the code,
 * and `,late` to map other executable memory first. With `wait` it says "moved" and then runs until
 * it is killed. Built with -DMOVER, it is the library that does the moving, since code cannot
 * replace itself. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

#define PAGE 4096

void move(char *start, size_t size, const char *how);

#ifdef MOVER

static char *map(void *address, size_t size, int protection, int flags, int fd)
{
    flags |= (address ? MAP_FIXED : 0) | (fd < 0 ? MAP_ANONYMOUS : 0);
    char *memory = mmap(address, size, protection, flags, fd, 0);
    if (memory == MAP_FAILED)
        _exit(2);
    return memory;
}

void move(char *start, size_t size, const char *how)
{
    const int writable = PROT_READ | PROT_WRITE, executable = PROT_READ | PROT_EXEC;
    for (int i = 0; i < 20 && strstr(how, "late"); i++)
        map(NULL, PAGE, executable, MAP_PRIVATE, -1);
    int fd = strstr(how, "memfd") ? memfd_create("text", 0) : -1;
    if (fd >= 0 && ftruncate(fd, (off_t)size) != 0)
        _exit(2);
    char *copy = memcpy(map(NULL, size, writable, MAP_SHARED, fd), start, size);
    if (strstr(how, "other")) {
        /* The multiplier of SPIN_FOR, or a part of it. */
        char *constant = memmem(copy, size, "\x2d\x7f\x95\x4c", 4);
        *(constant ? constant : copy + size - 1) ^= 2;
    }
    if (fd >= 0) {
        map(start, size, executable, MAP_SHARED, fd);
        close(fd);
    } else if (strstr(how, "mremap")) {
        copy = memcpy(map(NULL, size, writable, MAP_PRIVATE, -1), copy, size);
        mprotect(copy, size, executable);
        if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
            _exit(2);
    } else if (strcmp(how, "writable") == 0) {
        /* The recorder sees this mapping while it is empty, and no other. */
        map(start, size, writable | executable, MAP_PRIVATE, -1);
        usleep(250000);
        memcpy(start, copy, size);
    } else {
        memcpy(map(start, size, writable, MAP_PRIVATE, -1), copy, size);
        mprotect(start, size, executable);
    }
}

#else

extern char __start_hot[], __executable_start[], _init[], etext[];

__asm__(".section hot,\"ax\"\n.balign 4096\n.previous");

KEEP __attribute__((section("hot"))) void leaf(void)
{
    SPIN_FOR(150000000UL);
}

KEEP __attribute__((section("hot"))) void outer(void)
{
    leaf();
    BARRIER();
}

__asm__(".section hot,\"ax\"\n.balign 4096\n.previous");

int main(int argc, char **argv)
{
    uintptr_t start = (uintptr_t)__start_hot, end = start + PAGE;
    if (strcmp(argv[1], "hot") != 0) {
        start = (uintptr_t)(strcmp(argv[1], "all") == 0 ? __executable_start : _init) & -PAGE;
        end = ((uintptr_t)etext + PAGE - 1) & -PAGE;
    }
    move((char *)start, end - start, argv[2]);
    if (argc > 3 && write(STDOUT_FILENO, "moved\n", 6) > 0) {
        for (;;)
            outer();
    }
    outer();
    return 0;
}

#endif
