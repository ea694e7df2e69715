/* Prints its own call stack.
 *
 *   cc -g symbolize.c $(pkg-config --cflags --libs spoolprof) -o symbolize
 */
#include <execinfo.h>
#include <inttypes.h>
#include <spoolprof/symbolize.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_FRAMES = 64
};

static void die(const char *error)
{
    fprintf(stderr, "%s\n", error ? error : "out of memory");
    exit(1);
}

static void print_stack(void)
{
    void *returns[MOST_FRAMES];
    uint64_t calls[MOST_FRAMES];
    size_t count = (size_t)backtrace(returns, MOST_FRAMES);
    for (size_t i = 0; i < count; i++)
        calls[i] = (uintptr_t)returns[i] - 1;

    /* This step needs the process, and is cheap. */
    char *error;
    struct sp_code_address places[MOST_FRAMES];
    struct sp_normalizer *normalizer = sp_normalizer_create(0, &error);
    if (!normalizer || sp_normalize(normalizer, calls, count, places, &error) != 0)
        die(error);

    /* This one could be done later, on another machine. */
    struct sp_resolution names[MOST_FRAMES];
    struct sp_resolver *resolver = sp_resolver_create(NULL, &error);
    if (!resolver || sp_resolve(resolver, places, count, names, &error) != 0)
        die(error);

    for (size_t i = 0; i < count; i++) {
        if (!names[i].frame_count)
            printf("0x%" PRIx64 ": %s\n", calls[i], names[i].problem);
        for (size_t j = 0; j < names[i].frame_count; j++) {
            const struct sp_frame *frame = &names[i].frames[j];
            printf("%s at %s:%" PRIu32 "%s\n", frame->function,
                   frame->file ? frame->file : frame->module, frame->line,
                   frame->is_inlined ? " (inlined)" : "");
        }
    }
    sp_resolver_destroy(resolver);
    sp_normalizer_destroy(normalizer);
}

int main(void)
{
    print_stack();
    return 0;
}
