/* A signal handler on a stack of its own, which interrupts a loop. */
#include <signal.h>
#include <sys/time.h>

#include "spin.h"

static char stack[1 << 16];
static volatile sig_atomic_t handled;

KEEP static void leaf(void)
{
    SPIN();
}

KEEP static void handler(int signal_number)
{
    leaf();
    handled = signal_number;
}

KEEP void middle(void)
{
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {.tv_usec = 1000}}, 0);
    while (!handled) {
    }
}

KEEP void outer(void)
{
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0);
    middle();
    BARRIER();
}
