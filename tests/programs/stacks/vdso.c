#include "spin.h"
#include <time.h>
KEEP void outer(void)
{
    struct timespec now;
    for (int i = 0; i < 20000000; i++)
        clock_gettime(i % 2 ? CLOCK_MONOTONIC : CLOCK_MONOTONIC_COARSE, &now);
}
