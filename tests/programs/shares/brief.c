/* Uses as many microseconds of CPU time as its argument says, and prints its name and all that its
 * process has used, in nanoseconds. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long used_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

int main(int argc, char **argv)
{
    long end_ns = used_ns() + (argc > 1 ? strtol(argv[1], NULL, 10) * 1000 : 0);
    while (used_ns() < end_ns)
        continue;
    printf("%s %ld\n", program_invocation_short_name, used_ns());
    return 0;
}
