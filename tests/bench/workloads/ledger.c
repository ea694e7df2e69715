/* Formats, parses and sorts records. With -DPLANTED, `checksum` does more: 1% of the whole. */
#include <stdio.h>
#include <stdlib.h>

enum {
    RECORDS = 4000,
#ifdef PLANTED
    ROUNDS = 60,
#else
    ROUNDS = 58,
#endif
};

static unsigned long amounts[RECORDS];

__attribute__((noinline)) static unsigned long checksum(unsigned long value)
{
    for (volatile int round = 0; round < ROUNDS; round++)
        value = value * 31 + (value >> 7);
    return value;
}

static int compare_amounts(const void *first, const void *second)
{
    unsigned long a = *(const unsigned long *)first, b = *(const unsigned long *)second;
    return (a > b) - (a < b);
}

int main(void)
{
    unsigned long sum = 0;
    for (unsigned long i = 0; i < RECORDS; i++) {
        char *text = malloc(32);
        if (!text)
            return 1;
        snprintf(text, 32, "%lu", i * 2654435761 % 1000003);
        amounts[i] = strtoul(text, NULL, 10);
        sum += checksum(amounts[i]);
        free(text);
    }
    qsort(amounts, RECORDS, sizeof *amounts, compare_amounts);
    return sum == amounts[0];
}
