/* Marks each request of a toy service, and leaves its start-up out of the profile.
 *
 *     cc -O2 -g -I recorder/include examples/regions.c -o regions
 *     sp-rec --regions --paused ./regions
 *     sp-analyze top raw.bin --by region
 *     sp-analyze top raw.bin --region sort
 */
#include <stdio.h>
#include <stdlib.h>

#include "spoolprof.h"

enum {
    TABLE_SIZE = 1 << 20,
    REQUESTS = 200,
    USUAL_ROWS = 2000,
    MOST_ROWS = 40000
};

static unsigned table[TABLE_SIZE], rows[MOST_ROWS];

static void load_table(void)
{
    for (unsigned i = 0; i < TABLE_SIZE; i++)
        table[i] = i * 2654435761u;
}

static int compare_rows(const void *left, const void *right)
{
    unsigned a = *(const unsigned *)left, b = *(const unsigned *)right;
    return (a > b) - (a < b);
}

static unsigned find_median(unsigned key, unsigned count)
{
    sp_region_begin("look up");
    for (unsigned i = 0; i < count; i++)
        key = rows[i] = table[(key + i) % TABLE_SIZE];
    sp_region_end();

    sp_region_begin("sort");
    qsort(rows, count, sizeof *rows, compare_rows);
    sp_region_end();
    return rows[count / 2];
}

int main(void)
{
    load_table();
    sp_resume();

    unsigned checksum = 0;
    for (unsigned request = 0; request < REQUESTS; request++) {
        sp_region_begin("request");
        /* One request in fifty is large: the mean hides it, and p99 does not. */
        checksum += find_median(request, request % 50 ? USUAL_ROWS : MOST_ROWS);
        sp_region_end();
    }
    printf("%u\n", checksum);
    return 0;
}
