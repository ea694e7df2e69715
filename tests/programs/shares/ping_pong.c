/* Two threads that wake each other as fast as they can, for a second.
 * Usage: ping_pong same|apart. That is where they run: on one CPU, or on two. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int there[2], back[2];

static void keep_to_cpu(int skipped)
{
    cpu_set_t allowed, chosen;
    sched_getaffinity(getppid(), sizeof allowed, &allowed);
    skipped %= CPU_COUNT(&allowed);
    int cpu = 0;
    while (!CPU_ISSET(cpu, &allowed) || skipped--)
        cpu++;
    CPU_ZERO(&chosen);
    CPU_SET(cpu, &chosen);
    sched_setaffinity(0, sizeof chosen, &chosen);
}

static void *answer(void *placement)
{
    keep_to_cpu(strcmp(placement, "apart") == 0);
    char byte;
    while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
        continue;
    return NULL;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc != 2 || pipe(there) || pipe(back) || pthread_create(&thread, NULL, answer, argv[1]))
        return 1;
    keep_to_cpu(0);
    char byte = 0;
    for (double end = seconds() + 1; seconds() < end;) {
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
            return 1;
    }
    close(there[1]);
    return pthread_join(thread, NULL);
}
