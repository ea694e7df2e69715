/* An over-aligned local beside a variable-length array: the frame address is a DWARF expression. */
#include "spin.h"
KEEP void use(char *a, char *b)
{
    __asm__ volatile("" ::"r"(a), "r"(b) : "memory");
}
KEEP void realigned(int n)
{
    _Alignas(64) char fixed[64];
    char variable[n];
    use(fixed, variable);
    BARRIER();
}
KEEP void outer(void)
{
    for (int i = 0; i < 80000000; i++)
        realigned(16 + i % 32);
}
