/* Two threads whose stacks have inlined, recursive and library frames. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static inline __attribute__((always_inline)) unsigned mix(unsigned value)
{
    for (int i = 0; i < 20; i++)
        value = (value ^ value >> 15) * 0x2c1b3c6dU;
    return value;
}

static int compare(const void *first, const void *second)
{
    unsigned a = mix(*(const unsigned *)first), b = mix(*(const unsigned *)second);
    return (a > b) - (a < b);
}

static void *sort_for_a_while(void *unused)
{
    unsigned values[4096];
    for (struct timespec used = {0}; !used.tv_sec && used.tv_nsec < 80000000;) {
        for (unsigned i = 0; i < 4096; i++)
            values[i] = i;
        qsort(values, 4096, sizeof *values, compare);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, sort_for_a_while, NULL) != 0)
        return 1;
    sort_for_a_while(NULL);
    return pthread_join(thread, NULL);
}
