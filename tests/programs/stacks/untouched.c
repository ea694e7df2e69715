/* The kernel's stack copy ends at the first page that was never touched. */
#include "spin.h"
KEEP static void leaf(char *buffer)
{
    volatile char local[16];
    local[0] = buffer[0] = 1;
    SPIN();
}
KEEP void middle(void)
{
    char buffer[256 * 1024];
    leaf(buffer);
    __asm__ volatile("" ::"r"(buffer) : "memory");
}
KEEP void outer(void)
{
    middle();
    BARRIER();
}
