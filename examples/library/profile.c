/* Prints the CPU samples of a recording as folded stacks, until the recording ends.
 *
 *   cc profile.c $(pkg-config --cflags --libs spoolprof) -o profile
 *   ./profile raw.bin [--follow]
 */
#include <inttypes.h>
#include <poll.h>
#include <spoolprof/profile.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BATCH = 256
};

static void die(const char *error)
{
    fprintf(stderr, "%s\n", error ? error : "out of memory");
    exit(1);
}

static void print_folded(const struct sp_sample *sample)
{
    for (size_t depth = sample->frame_count; depth-- > 0;)
        printf("%s%c", sample->frames[depth]->function, depth ? ';' : ' ');
    printf("%" PRIu64 "\n", sample->weight);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        die("usage: profile FILE [--follow]");
    char *error;
    struct sp_reader *reader = sp_reader_open(argv[1], (const char *const *)argv + 2, &error);
    if (!reader)
        die(error);

    while (!sp_reader_has_ended(reader)) {
        struct sp_sample samples[BATCH];
        ssize_t count = sp_reader_next(reader, samples, BATCH, &error);
        if (count < 0)
            die(error);
        for (ssize_t i = 0; i < count; i++)
            if (strcmp(samples[i].event, "cpu") == 0)
                print_folded(&samples[i]);
        if (count == 0 && !sp_reader_has_ended(reader))
            poll(NULL, 0, 100);
    }

    const char *const *warnings;
    size_t warning_count = sp_reader_warnings(reader, &warnings);
    for (size_t i = 0; i < warning_count; i++)
        fprintf(stderr, "%s\n", warnings[i]);
    sp_reader_close(reader);
    return 0;
}
