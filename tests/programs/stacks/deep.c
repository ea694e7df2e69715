/* DEPTH frames of a little over FRAME bytes each, every byte touched. */
#include "spin.h"
KEEP static void leaf(void)
{
    SPIN();
}
KEEP static void descend(int depth)
{
    volatile char pad[FRAME];
    for (int i = 0; i < FRAME; i++)
        pad[i] = (char)depth;
    if (depth > 1)
        descend(depth - 1);
    else
        leaf();
    pad[0]++;
}
KEEP void outer(void)
{
    descend(DEPTH);
    BARRIER();
}
