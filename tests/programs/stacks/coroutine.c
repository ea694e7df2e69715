/* A coroutine on a stack full of stale code addresses. */
#include "spin.h"
#include <ucontext.h>
static void *stack[8192];
static ucontext_t home, away;
KEEP void decoy(void)
{
    SPIN_FOR(3);
}
KEEP static void leaf(void)
{
    SPIN();
}
KEEP static void body(void)
{
    leaf();
    BARRIER();
}
KEEP void outer(void)
{
    for (int i = 0; i < 8192; i++)
        stack[i] = (char *)decoy + 1;
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack / 2};
    away.uc_link = &home;
    makecontext(&away, body, 0);
    swapcontext(&home, &away);
}
