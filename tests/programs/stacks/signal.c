#include "spin.h"
#include <signal.h>
KEEP static void leaf(void)
{
    SPIN();
}
KEEP static void handler(int signal_number)
{
    (void)signal_number;
    leaf();
    BARRIER();
}
KEEP void outer(void)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    BARRIER();
}
