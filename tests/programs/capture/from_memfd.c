/* Runs the library in argv[1] from a memfd, and removes the file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int memory = memfd_create("plugin", 0);
    if (argc < 2 || sendfile(memory, open(argv[1], O_RDONLY), NULL, 1 << 24) <= 0)
        return 1;
    unlink(argv[1]);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", memory);
    ((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "outer"))();
    usleep(700000);
    return 0;
}
