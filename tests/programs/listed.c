/* A loop with an inlined call, a call through the PLT or the GOT, a local call and a cold part. */
#include <stdlib.h>

static inline unsigned mix(unsigned value)
{
    return (value ^ value >> 7) * 0x9e3779b1;
}

__attribute__((noinline)) static unsigned settle(unsigned value)
{
    for (int i = 0; i < 40; i++)
        value = value * 33 + (value >> 9);
    return value;
}

__attribute__((noinline)) unsigned churn(const char *rounds)
{
    unsigned value = 1;
    for (long left = strtol(rounds, NULL, 10); left > 0; left--)
        value = settle(mix(value) + (unsigned)left);
    if (!rounds[0])
        abort();
    return value;
}

int main(int argc, char **argv)
{
    return churn(argv[argc - 1]) == 0;
}
