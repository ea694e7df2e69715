/* outer > middle > LEAF, for a SHAREth of a second of CPU time. With MAIN, it is a program. */
#include <time.h>
#ifndef SHARE
#define SHARE 16
#endif
#ifndef LEAF
#define LEAF leaf
#endif

__attribute__((noinline)) static void LEAF(void)
{
    for (unsigned long i = 0, x = 1; i < 2000000; i++)
        __asm__ volatile("" : "+r"(x));
}

static inline __attribute__((always_inline)) void middle(void)
{
    LEAF();
}

static inline long last_tick(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_nsec;
}

/* The CPU clock is read once a tick: see agent/burn.h. */
__attribute__((noinline)) void outer(void)
{
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / SHARE;)
        for (long tick = last_tick(); last_tick() == tick;)
            middle();
}

#ifdef MAIN
#include <unistd.h>
/* An argument makes it linger, so that a busy machine's recorder finds it alive. */
int main(int argc, char **argv)
{
    (void)argv;
    outer();
    if (argc > 1)
        usleep(700000);
    return 0;
}
#endif
