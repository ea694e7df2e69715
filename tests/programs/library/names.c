/* Drives spoolprof/symbolize.h.
 *
 *   names resolve PATH BUILD_ID [OPTION]...   names the offsets on standard input, as one batch
 *   names count PATH BUILD_ID                 prints the allocations of that batch, cold and warm
 *   names find PATH NAME                      prints offsets
 *   names normalize PID                       does so to each line of standard input in turn
 *
 * "-" stands for no path or build ID. */
#include <inttypes.h>
#include <spoolprof/symbolize.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ADDRESSES = 1 << 17
};

static struct sp_code_address addresses[MOST_ADDRESSES];
static struct sp_resolution results[MOST_ADDRESSES];
static size_t allocations;
static char *error;

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    allocations++;
    return __libc_realloc(block, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void check(bool has_succeeded)
{
    if (has_succeeded)
        return;
    fprintf(stderr, "%s\n", error);
    exit(1);
}

static const char *or_dash(const char *text)
{
    return text ? text : "-";
}

static const char *unless_dash(const char *word)
{
    return strcmp(word, "-") == 0 ? NULL : word;
}

static bool read_number(uint64_t *number)
{
    char line[64];
    if (!fgets(line, sizeof line, stdin))
        return false;
    *number = strtoull(line, NULL, 16);
    return true;
}

static void normalize(pid_t pid)
{
    struct sp_normalizer *normalizer = sp_normalizer_create(pid, &error);
    check(normalizer);
    for (uint64_t address; read_number(&address);) {
        struct sp_code_address place;
        check(sp_normalize(normalizer, &address, 1, &place, &error) == 0);
        printf("%" PRIx64 " %s\n", place.offset,
               place.file ? or_dash(place.file->build_id) : "none");
        fflush(stdout);
    }
    sp_normalizer_destroy(normalizer);
}

static void find(struct sp_resolver *resolver, const struct sp_code_file *file, const char *name)
{
    uint64_t offsets[8];
    ssize_t count = sp_resolver_find(resolver, file, name, offsets, 8, &error);
    check(count >= 0);
    for (ssize_t i = 0; i < count && i < 8; i++)
        printf("%" PRIx64 "\n", offsets[i]);
}

static void print_result(const struct sp_resolution *result)
{
    if (!result->frame_count)
        printf("%s", result->problem);
    for (size_t i = 0; i < result->frame_count; i++) {
        const struct sp_frame *frame = &result->frames[i];
        printf("%s|%s|%" PRIu32 "%s", frame->function, or_dash(frame->file), frame->line,
               frame->is_inlined ? "\t" : "");
    }
    printf("\n");
}

static void resolve(struct sp_resolver *resolver, const struct sp_code_file *file, bool counts)
{
    size_t count = 0;
    while (count < MOST_ADDRESSES && read_number(&addresses[count].offset))
        addresses[count++].file = file;
    for (int round = 0; round < (counts ? 2 : 1); round++) {
        allocations = 0;
        check(sp_resolve(resolver, addresses, count, results, &error) == 0);
        if (counts)
            printf("%zu\n", allocations);
    }
    for (size_t i = 0; i < count && !counts; i++)
        print_result(&results[i]);
}

int main(int argc, char **argv)
{
    if (argc == 3)
        normalize((pid_t)strtol(argv[2], NULL, 10));
    if (argc < 4)
        return 0;
    struct sp_resolver *resolver = sp_resolver_create((const char *const *)argv + 4, &error);
    check(resolver);
    static struct sp_code_file file;
    file.path = unless_dash(argv[2]);
    if (strcmp(argv[1], "find") == 0) {
        find(resolver, &file, argv[3]);
    } else {
        file.build_id = unless_dash(argv[3]);
        resolve(resolver, &file, strcmp(argv[1], "count") == 0);
    }
    sp_resolver_destroy(resolver);
    return 0;
}
