/* Calls sort_rows with 100 and with 300 rows, which takes time in proportion. With an argument, it
 * naps for 10 and for 30 ms instead. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define DISTINCT __attribute__((noinline))
#else
#define DISTINCT __attribute__((noipa))
#endif

enum order {
    ASCENDING,
    DESCENDING = -5
};

struct slice {
    const unsigned *items;
    size_t length;
};

static volatile unsigned long sink;
static volatile size_t lengths[] = {100, 300};

DISTINCT static unsigned long mix(unsigned long value, int salt)
{
    for (int i = 0; i < 40; i++)
        value = value * 6364136223846793005UL + salt;
    return value;
}

static inline __attribute__((always_inline)) void weigh(unsigned item)
{
    sink += mix(item, 77);
}

DISTINCT static void sort_rows(struct slice rows, enum order order, bool stable, int round,
                               size_t limit)
{
    sink += limit;
    for (size_t i = 0; i < rows.length; i++)
        weigh(rows.items[i]);
    sink += mix(rows.length + order + stable + round, 77) + rows.length;
    sink += order + stable + round;
}

DISTINCT static void nap(int ms)
{
    usleep(1000 * ms);
    sink += ms;
}

int main(int argc, char **argv)
{
    static const unsigned items[300];
    (void)argv;
    if (argc > 1) {
        nap(10);
        nap(30);
        return 0;
    }
    while (clock() < CLOCKS_PER_SEC / 5)
        for (int round = -20; round < 500; round++)
            sort_rows((struct slice){items, lengths[round & 1]}, round & 2 ? ASCENDING : DESCENDING,
                      round & 4, round, SIZE_MAX);
    return 0;
}
