/* Starts a fiber as small libraries do, with 0 or a function in place of a return address. */
#include <stdint.h>
#include <stdlib.h>

#include "spin.h"

#ifndef ROOT
#define ROOT 0
#endif

enum {
    STACK_WORDS = 8192
};

KEEP void decoy(void)
{
    abort();
}

KEEP static void leaf(void)
{
    SPIN_FOR(100000000UL);
}

KEEP static void body(void)
{
    leaf();
    exit(0);
}

void outer(void)
{
    static _Alignas(16) uintptr_t stack[2 * STACK_WORDS];
    uintptr_t *slot = &stack[STACK_WORDS - 1];
    *slot = (uintptr_t)ROOT;
    __asm__ volatile("mov %0, %%rsp; jmp *%1" ::"r"(slot), "r"(body) : "memory");
}
