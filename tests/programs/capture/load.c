/* Loads the library in argv[1], from a memfd or else with FROM_PATH, removes it, and runs it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void *load(const char *path)
{
#ifndef FROM_PATH
    char in_memory[32];
    int memory = memfd_create("plugin", 0);
    if (sendfile(memory, open(path, O_RDONLY), NULL, 1 << 24) <= 0)
        return NULL;
    snprintf(in_memory, sizeof in_memory, "/proc/self/fd/%d", memory);
    path = in_memory;
#endif
    return dlopen(path, RTLD_NOW);
}

int main(int argc, char **argv)
{
    void *library = load(argv[argc - 1]);
    if (!library || unlink(argv[argc - 1]) != 0)
        return 1;
    ((void (*)(void))dlsym(library, "outer"))();
    usleep(700000);
    return 0;
}
