/* Records only the second half of its work, to sort.bin.
 *
 *   cc -O2 -g record.c $(pkg-config --cflags --libs spoolprof-record) -o record
 *   ./record && sp-analyze top sort.bin
 */
#include <spoolprof/record.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    COUNT = 1000000
};

static unsigned numbers[COUNT];

static int compare_numbers(const void *first, const void *second)
{
    unsigned a = *(const unsigned *)first, b = *(const unsigned *)second;
    return (a > b) - (a < b);
}

static void die(const char *error)
{
    fprintf(stderr, "%s\n", error ? error : "out of memory");
    exit(1);
}

int main(void)
{
    for (unsigned i = 0; i < COUNT; i++)
        numbers[i] = i * 2654435761U;

    char *error;
    const char *const options[] = {"--label", "phase=sort", NULL};
    struct sp_recording *recording = sp_recording_start("sort.bin", options, &error);
    if (!recording)
        die(error);
    qsort(numbers, COUNT, sizeof *numbers, compare_numbers);
    if (sp_recording_stop(recording, &error) != 0)
        die(error);
    return 0;
}
