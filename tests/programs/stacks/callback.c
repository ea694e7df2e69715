#include "spin.h"
#include <stdlib.h>
KEEP static int compare(const void *a, const void *b)
{
    SPIN_FOR(400000);
    return *(const int *)a - *(const int *)b;
}
KEEP void outer(void)
{
    int values[128];
    for (int i = 0; i < 128; i++)
        values[i] = i * 37 % 128;
    qsort(values, 128, sizeof *values, compare);
    BARRIER();
}
