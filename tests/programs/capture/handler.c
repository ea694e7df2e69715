/* Works in a signal handler; with ALTERNATE, on a stack of the handler's own. */
#include <signal.h>
#include <stdlib.h>

__attribute__((noinline)) static void leaf(void)
{
    for (unsigned long i = 0, x = 1; i < 150000000; i++)
        __asm__ volatile("" : "+r"(x));
}

static void handler(int signal_number)
{
    leaf();
    __asm__ volatile("" ::"r"(signal_number));
}

int main(void)
{
#ifdef ALTERNATE
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 18), .ss_size = 1 << 18}, NULL);
#endif
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    return raise(SIGUSR1) != 0;
}
