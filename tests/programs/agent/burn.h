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

/* The kernel's CPUCLOCK_PROF, which only the ticks that meet the calling thread advance. */
static inline long ticked_ns(void)
{
    const clockid_t profiling_clock = -4;
    struct timespec now;
    clock_gettime(profiling_clock, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* Goes on past `ms` until ticks have met the thread for `ticked_ms`. Reading the thread's clock
 * lets the scheduler switch between ticks, so it is read once a tick. */
static inline __attribute__((always_inline)) void burn_until(long ms, long ticked_ms)
{
    long end = thread_cpu_ns() + ms * 1000000, ticked_end = ticked_ns() + ticked_ms * 1000000;
    while (thread_cpu_ns() < end || ticked_ns() < ticked_end)
        for (long tick = last_tick_ns(); last_tick_ns() == tick;)
            for (volatile int i = 0; i < 200000; i++) {
            }
}

/* The signal backend samples on the tick, and a busy machine can keep a thread from most ticks. */
static inline __attribute__((always_inline)) void burn(long ms)
{
    burn_until(ms, ms * 3 / 4);
}
