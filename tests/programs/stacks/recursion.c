/* DEPTH frames of the smallest size that the ABI allows. */
#include "spin.h"

KEEP static void leaf(void)
{
    SPIN();
}

KEEP static void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    else
        leaf();
    BARRIER();
}

KEEP void outer(void)
{
    descend(DEPTH);
    BARRIER();
}
