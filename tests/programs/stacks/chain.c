/* outer > middle > (inlined_a > inlined_b) > leaf */
#include "spin.h"
#ifndef LEAF
#define LEAF leaf
#endif

/* Builds that differ in LEAF must differ in build ID, which does not cover local symbol names. */
#define TEXT(name) #name
#define EXPANDED_TEXT(name) TEXT(name)
__attribute__((used)) static const char variant[] = EXPANDED_TEXT(LEAF);

KEEP static void LEAF(void)
{
    SPIN();
}

static inline __attribute__((always_inline)) void inlined_b(void)
{
    LEAF(); /* line of inlined_b */
}

static inline __attribute__((always_inline)) void inlined_a(void)
{
    inlined_b(); /* line of inlined_a */
}

KEEP void middle(void)
{
    inlined_a(); /* line of middle */
    BARRIER();
}

KEEP void outer(void)
{
    middle();
    BARRIER();
}
