/* Drives spoolprof/profile.h: samples FILE [OPTION]... prints every field of every sample. When
 * there are none yet, it prints "waiting" and reads a line. */
#include <inttypes.h>
#include <spoolprof/profile.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BATCH = 7
};

static void print_sample(const struct sp_sample *sample)
{
    printf("%s|%" PRIu64 "|%" PRId64 "|%" PRIu32 "|%" PRIu32 "|%s|%s|%" PRId32 "|%s|%d",
           sample->event, sample->weight, sample->time_ns, sample->pid, sample->tid,
           sample->process, sample->thread, sample->cpu, sample->unwind, sample->is_guessed);
    for (size_t i = 0; i < sample->frame_count; i++) {
        const struct sp_frame *frame = sample->frames[i];
        printf("|%s,%s,%s,%" PRIu32 ",%d,%s", frame->function, frame->module ? frame->module : "",
               frame->file ? frame->file : "", frame->line, frame->is_inlined, frame->kind);
    }
    printf("\n");
}

int main(int argc, char **argv)
{
    (void)argc;
    char *error;
    struct sp_reader *reader = sp_reader_open(argv[1], (const char *const *)argv + 2, &error);
    while (reader && !sp_reader_has_ended(reader)) {
        struct sp_sample samples[BATCH];
        ssize_t count = sp_reader_next(reader, samples, BATCH, &error);
        for (ssize_t i = 0; i < count; i++)
            print_sample(&samples[i]);
        if (count == 0 && !sp_reader_has_ended(reader)) {
            puts("waiting");
            fflush(stdout);
            if (getchar() == EOF)
                return 2;
        }
    }
    if (error) {
        fprintf(stderr, "%s\n", error);
        return 1;
    }
    const char *const *warnings;
    size_t count = sp_reader_warnings(reader, &warnings);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "%s\n", warnings[i]);
    sp_reader_close(reader);
    return 0;
}
