/* Two named threads, each spending 3:1 in two functions, in turns too short for noise to favour
 * one. */
#define _GNU_SOURCE
#include <pthread.h>

#include "stacks/spin.h"

KEEP static void heavy(unsigned long rounds)
{
    SPIN_FOR(3 * rounds);
}

KEEP static void light(unsigned long rounds)
{
    SPIN_FOR(rounds);
}

static void *work(void *name)
{
    pthread_setname_np(pthread_self(), name);
    for (unsigned long turn = 0; turn < 500; turn++) {
        heavy(100000 + turn * 7919 % 100000);
        light(100000 + turn * 7919 % 100000);
    }
    return NULL;
}

int main(void)
{
    pthread_t left, right;
    return pthread_create(&left, NULL, work, "left") ||
           pthread_create(&right, NULL, work, "right\xff") || pthread_join(left, NULL) ||
           pthread_join(right, NULL);
}
