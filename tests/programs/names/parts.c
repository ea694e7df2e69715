/* Functions that compilers split, clone, inline and give several names. */
#include "parts.h"

#include <stdio.h>
#include <stdlib.h>

volatile int sink;
int (*volatile pointer)(int) = from_header;

KEEP static int namesake(int x)
{
    return sink = x + 1;
}

KEEP __attribute__((cold)) static void complain(int x)
{
    printf("%d\n", x);
}

KEEP int with_cold_part(int x)
{
    if (x == 12345) {
        complain(x);
        complain(sink);
        abort();
    }
    return from_header(x); /* line of with_cold_part */
}

KEEP static int cloned(int x, int unused, int constant)
{
    (void)unused;
    return sink = x * constant;
}

KEEP static int private_name(int x)
{
    return sink = x ^ 77;
}
int public_name(int x) __attribute__((alias("private_name")));
int __public_name(int x) __attribute__((alias("private_name")));

static int sum_narrow(int x)
{
    return sink = x + 100;
}

static int sum_wide(int x)
{
    return sink = x * 200;
}

__attribute__((used)) static int (*choose_sum(void))(int)
{
    return sink ? sum_wide : sum_narrow;
}
int sum(int x) __attribute__((ifunc("choose_sum")));

/* The linker's to discard, and so large that its debug information reaches over other code. */
int discarded(void)
{
    __asm__ volatile(".fill 32768, 1, 0x90");
    return from_header(sink);
}

int main(int argc, char **argv)
{
    (void)argv;
    return namesake(argc) + with_cold_part(argc) + cloned(argc, 1, 7) + cloned(sink, 2, 7) +
           public_name(argc) + sum(argc) + second_file(argc) + pointer(argc);
}
