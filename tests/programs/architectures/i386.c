/* A 32-bit program that needs no 32-bit libc. */
#include "../stacks/spin.h"

KEEP static void leaf(void)
{
    for (unsigned i = 0; i < 200000000; i++)
        BARRIER();
}

KEEP static void middle(void)
{
    leaf();
    BARRIER();
}

void _start(void)
{
    middle();
    __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
