#pragma once

#include <stdint.h>
#include <time.h>

#define SP_NS_PER_MS UINT64_C(1000000)
#define SP_NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t sp_timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * SP_NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

/* 0 if there is no such clock. */
static inline uint64_t sp_clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return sp_timespec_ns(now);
}
