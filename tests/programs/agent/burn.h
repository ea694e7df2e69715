/* Uses CPU time by the thread's own clock, so that a busy machine changes nothing. */
#pragma once

#include <time.h>

#define KEEP __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static inline long thread_cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static inline long last_tick_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* Reading the thread's clock lets the scheduler switch between ticks, which then miss the thread.
 * So it is read once a tick, however fast the processor is. */
static inline __attribute__((always_inline)) void burn(long ms)
{
    for (long end = thread_cpu_ns() + ms * 1000000; thread_cpu_ns() < end;)
        for (long tick = last_tick_ns(); last_tick_ns() == tick;)
            for (volatile int i = 0; i < 200000; i++) {
            }
}
