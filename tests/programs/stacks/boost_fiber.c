/* A fiber of Boost.Context, through the two functions that its headers call. */
#include <stdlib.h>

#include "spin.h"

enum {
    STACK_SIZE = 1 << 16
};

struct transfer {
    void *context, *data;
};

void *make_fcontext(void *top, size_t size, void (*function)(struct transfer));
struct transfer jump_fcontext(void *to, void *data);

KEEP static void leaf(void)
{
    SPIN_FOR(100000000UL);
}

KEEP static void body(struct transfer caller)
{
    leaf();
    jump_fcontext(caller.context, NULL);
    abort();
}

void outer(void)
{
    static char stack[STACK_SIZE];
    jump_fcontext(make_fcontext(stack + STACK_SIZE, STACK_SIZE, body), NULL);
}
