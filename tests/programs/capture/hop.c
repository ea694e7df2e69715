/* Loads each library on one CPU and runs it on the next, so that its mapping and its samples are
 * in different rings. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

int main(int argc, char **argv)
{
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int i = 1, cpu = 0; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        do
            cpu = (cpu + 1) % CPU_SETSIZE;
        while (!CPU_ISSET(cpu, &allowed));
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        sched_setaffinity(0, sizeof one, &one);
        ((void (*)(void))dlsym(library, "outer"))();
    }
    return 0;
}
