/* Reads what lines.py prints, and says how many instructions there are, and for how many of them
 * the analyzer finds another line. */
#include <stdio.h>
#include <stdlib.h>

#include "analyze/symbolize/python_code.h"

static unsigned long next_number(void)
{
    char word[24];
    return scanf("%23s", word) == 1 ? strtoul(word, NULL, 10) : 0;
}

int main(void)
{
    static uint8_t table[1 << 20];
    unsigned long total = 0, wrong = 0;
    for (uint32_t first_line = next_number(); first_line; first_line = next_number()) {
        size_t size = next_number() % sizeof table;
        for (size_t i = 0; i < size; i++)
            table[i] = (uint8_t)next_number();
        size_t count = next_number();
        for (size_t i = 0; i < count; i++)
            wrong += sp_python_line((struct sp_bytes){table, size}, first_line, i) != next_number();
        total += count;
    }
    printf("%lu %lu\n", total, wrong);
    return 0;
}
