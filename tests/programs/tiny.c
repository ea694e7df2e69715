/* A whole program without libc, so that analyzing it takes few allocations. */
#include <sys/syscall.h>

#include "stacks/spin.h"

static inline __attribute__((always_inline)) void inlined(void)
{
    SPIN_FOR(40000000);
}

KEEP static void leaf(void)
{
    inlined();
}

KEEP static void middle(void)
{
    leaf();
    BARRIER();
}

__attribute__((noreturn)) void _start(void)
{
    __asm__ volatile(".cfi_undefined rip");
    middle();
    __asm__ volatile("syscall" ::"a"(SYS_exit), "D"(0));
    __builtin_unreachable();
}
