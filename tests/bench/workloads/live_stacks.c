/* live_stacks THREADS SECONDS [random]: busy threads, each of which keeps rewriting 32 KB of its
 * stack: with counters, or with bytes that no compressor can shrink. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    WORDS = 32768 / sizeof(unsigned long)
};

static pthread_barrier_t started;
static atomic_bool stop;
static unsigned long multiplier = 1;

__attribute__((noinline)) static void *churn(void *seed)
{
    volatile unsigned long words[WORDS] = {0};
    unsigned long state = (unsigned long)seed;
    pthread_barrier_wait(&started);
    while (!stop)
        for (unsigned i = 0; i < WORDS; i++)
            words[i] = state = state * multiplier + 1;
    return (void *)words[0];
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    unsigned count = (unsigned)atoi(argv[1]);
    if (argc > 3)
        multiplier = 6364136223846793005UL;
    pthread_barrier_init(&started, NULL, count + 1);
    for (unsigned long i = 0; i < count; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, churn, (void *)(i << 32)))
            return 1;
    }
    pthread_barrier_wait(&started);
    usleep((useconds_t)(atof(argv[2]) * 1e6));
    stop = 1;
    return 0;
}
