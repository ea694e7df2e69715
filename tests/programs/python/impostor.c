/* Has the symbols of a CPython, of the version VERSION and with FREE_THREADED, and nothing else. */
#include <stdlib.h>
#include <time.h>

#ifndef VERSION
#define VERSION 0x030f00f0
#endif
#ifndef FREE_THREADED
#define FREE_THREADED 0
#endif

const unsigned long Py_Version = VERSION;
/* NOLINTNEXTLINE(bugprone-reserved-identifier): the name is CPython's */
unsigned long _PyRuntime[64] = {0, VERSION, FREE_THREADED};
unsigned long PyCode_Type[64];

/* No state is at this address. */
void *PyGILState_GetThisThreadState(void)
{
    return (void *)4096;
}

int main(void)
{
    while (clock() < CLOCKS_PER_SEC / 10)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    return 0;
}
