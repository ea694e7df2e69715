// Functions whose debug information misleads at some instructions. A parameter is_N is always N.
#include <alloca.h>
#include <cstring>
#include <ctime>

#define APART __attribute__((noinline))

volatile long sink, zero;
char buffer[4096];

APART void spin()
{
    for (int i = 0; i < 10; i++)
        sink = sink + i;
}

// At -Os this is one `rep stos`, which counts the length down.
APART void probe_repeat(unsigned long is_4096)
{
    memset(buffer, 1, is_4096);
}

APART void probe_realigned(int is_1, int is_2)
{
    alignas(64) volatile long aligned[8];
    volatile char *allocated = static_cast<char *>(alloca(is_1));
    *allocated = 0;
    aligned[0] = is_2;
    sink = aligned[0];
}

// The function itself stores its arguments, in room that its caller has made.
APART __attribute__((ms_abi)) void probe_windows(int is_3, int is_4)
{
    sink = is_3 + is_4;
}

// The destructor has it passed by a hidden pointer.
struct Read {
    long is_5;
    ~Read()
    {
        sink = 0;
    }
};

struct Unread {
    long is_6;
    ~Unread()
    {
        sink = 0;
    }
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): the copy is what is tested
APART void probe_read(Read read)
{
    sink = read.is_5;
    spin();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the copy is what is tested
APART void probe_unread([[maybe_unused]] Unread unread)
{
    spin();
    sink = 0;
}

int main()
{
    while (clock() < CLOCKS_PER_SEC / 8) {
        for (int i = 0; i < 1000; i++) {
            probe_repeat(4096 + zero);
            probe_realigned(1 + zero, 2 + zero);
            probe_windows(3 + zero, 4 + zero);
            probe_read(Read{5 + zero});
            probe_unread(Unread{6 + zero});
        }
    }
}
