/* Has the symbols of a CPython, of the version VERSION and with FREE_THREADED, and nothing else. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "recorder/agent/python_layout.h"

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

static unsigned long interpreter[64], state[64];
/* Its frame is at an address where nothing is. */
static unsigned long c_frame[2] = {4096};

void *PyGILState_GetThisThreadState(void)
{
    return state;
}

int main(void)
{
    const struct sp_python_layout *layout = sp_python_layout_of(0x030c00f0);
    const size_t word = sizeof *state;
    _PyRuntime[layout->first_interpreter / word] = (unsigned long)interpreter;
    interpreter[layout->first_thread / word] = (unsigned long)state;
    state[layout->native_thread_id / word] = getpid();
    state[layout->current_frame / word] = (unsigned long)c_frame;
    c_frame[1] = (unsigned long)state + layout->root_cframe;
    while (clock() < CLOCKS_PER_SEC / 10)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    return 0;
}
