/* Spends a fixed CPU time in each kind of frame that aarch64 unwinds in a way of its own. */
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "../stacks/spin.h"

static const clock_t phase_length = CLOCKS_PER_SEC / 4;

/* It has no frame: the return address stays in a register. */
KEEP static void leaf(void)
{
    SPIN_FOR(1000000);
}

KEEP static void middle(void)
{
    /* NOLINTNEXTLINE(bugprone-signal-handler): clock only reads a clock */
    for (clock_t end = clock() + phase_length; clock() < end;)
        leaf();
}

KEEP static void handler(int signal_number)
{
    (void)signal_number;
    middle();
    BARRIER();
}

KEEP static void raiser(void)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    BARRIER();
}

KEEP static void read_clock(void)
{
    struct timespec now;
    for (int i = 0; i < 10000; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

KEEP static void clock_reader(void)
{
    /* NOLINTNEXTLINE(bugprone-signal-handler): clock only reads a clock */
    for (clock_t end = clock() + phase_length; clock() < end;)
        read_clock();
}

KEEP static void allocator(void)
{
    for (int i = 0; i < 20; i++) {
        void *volatile block = malloc(4 << 20);
        free(block);
    }
}

int main(void)
{
    middle();
    raiser();
    clock_reader();
    allocator();
    BARRIER();
    return 0;
}
