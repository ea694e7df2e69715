/* The call is middle's last instruction, so its return address is the next function's start. */
#include <unistd.h>

#include "spin.h"

KEEP __attribute__((noreturn)) static void leaf(void)
{
    SPIN();
    _exit(0);
}

KEEP void middle(void)
{
    leaf();
}

KEEP void decoy(void)
{
    SPIN_FOR(3);
}

KEEP void outer(void)
{
    middle();
}
