#include "analyze/source/source.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/spool/chunk.h"

typedef struct sp_error *create_source(const struct sp_source *base, struct sp_source **source);

static bool starts_perf_data(const char *magic)
{
    static const char *const magics[] = {"PERFILE2", "2ELIFREP", "PERFFILE"};
    for (size_t i = 0; i < SP_COUNT_OF(magics); i++)
        if (memcmp(magic, magics[i], SP_MARKER_SIZE) == 0)
            return true;
    return false;
}

bool sp_starts_recording(const char *magic)
{
    return memcmp(magic, sp_spool_magic, SP_MARKER_SIZE) == 0 || starts_perf_data(magic);
}

bool sp_may_start_text(const char *magic)
{
    return !sp_starts_recording(magic) && !memchr(magic, 0, SP_MARKER_SIZE);
}

/* The start of an input, and what it says of the format. */
struct input_head {
    size_t size;
    create_source *create;
    const struct sp_text_format *text_format;
    char bytes[SP_TEXT_HEAD_SIZE + 1];
};

static struct sp_error *choose_format(const char *name, struct input_head *head)
{
    const char *magic = head->bytes;
    size_t size = SP_MIN(head->size, SP_MARKER_SIZE);
    if (!size)
        return sp_error_bad_data("%s is empty", name);
    head->text_format = sp_text_format_of(head->bytes, head->size);
    if (memcmp(magic, sp_spool_magic, size) == 0)
        head->create = sp_spool_source_create;
    else if (starts_perf_data(magic))
        head->create = sp_perf_data_source_create;
    else if (head->text_format)
        head->create = sp_text_source_create;
    if (head->create)
        return NULL;
    if (sp_starts_with(magic, "SQLite f"))
        return sp_error_bad_data("%s is a database, not a recording; to read it, try "
                                 "'sp-analyze top %s'",
                                 name, name);
    if (sp_starts_with(magic, "\xff\xfe") || sp_starts_with(magic, "\xfe\xff"))
        return sp_error_bad_data("%s is UTF-16 text; convert it with 'iconv -f UTF-16 -t UTF-8'",
                                 name);
    if (sp_starts_with(magic, "\x1f\x8b"))
        return sp_error_bad_data("%s is compressed; give it as 'zcat FILE | sp-analyze -'", name);
    return sp_error_bad_data(
        "%s is neither a spool nor a perf.data file, nor folded stacks or Callgrind's output",
        name);
}

/* Reads on until the head has `wanted` bytes, or the input ends. */
static struct sp_error *read_head(int fd, const char *name, size_t wanted, struct input_head *head)
{
    while (head->size < wanted) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, head->bytes + head->size, wanted - head->size));
        if (got < 0)
            return sp_error_os(errno, "cannot read %s", name);
        if (!got)
            break;
        head->size += (size_t)got;
    }
    return NULL;
}

static struct sigaction usual_interrupt;

static void restore_interrupt(int signal_number)
{
    sigaction(signal_number, &usual_interrupt, NULL);
}

/* Attachments may come last but are needed first, so a stream is read to its end. */
static struct sp_error *copy_to_scratch(int *fd, const char *name, const char *magic, size_t size)
{
    static const char copy_name[] = "the temporary copy of the input";
    SP_AUTO_CLOSE int stream = SP_TAKE_FD(*fd);
    SP_TRY(sp_open_scratch(fd));
    SP_TRY(sp_write_all(*fd, magic, size, copy_name));
    /* Ctrl-C reaches the whole pipeline. The first one ends the recording, which is then analyzed.
     */
    const struct sigaction once = {.sa_handler = restore_interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &once, &usual_interrupt);
    struct sp_error *error = sp_copy_rest(stream, name, *fd, copy_name);
    restore_interrupt(SIGINT);
    return error;
}

/* perf writes a directory with --threads, and with --kcore. */
static struct sp_error *refuse_directory(int directory, const char *name)
{
    char magic[SP_MARKER_SIZE];
    SP_AUTO_CLOSE int header = sp_open_regular(directory, "data", NULL);
    if (header < 0 || read(header, magic, sizeof magic) != sizeof magic || !starts_perf_data(magic))
        return sp_error_os(EISDIR, "cannot read %s", name);
    if (faccessat(directory, "data.0", F_OK, 0) == 0)
        return sp_error_bad_data("%s is a directory from perf record --threads, which cannot be "
                                 "read; record without that option",
                                 name);
    return sp_error_bad_data("%s is a directory from perf record; give its file %s/data", name,
                             name);
}

/* Takes over `*fd` if it succeeds. */
static struct sp_error *create_over(const struct input_head *head, int *fd, const char *name,
                                    struct sp_source_options options, struct sp_source **source)
{
    struct stat status;
    if (fstat(*fd, &status) != 0)
        return sp_error_os(errno, "cannot read %s", name);
    struct sp_source base = {.options = options,
                             .name = strdup(name),
                             .fd = *fd,
                             .size = (uint64_t)status.st_size,
                             .text_format = head->text_format};
    SP_TRY_ALLOC(base.name);
    struct sp_error *error = head->create(&base, source);
    if (error)
        free(base.name);
    else
        *fd = -1;
    return error;
}

struct sp_error *sp_source_over(int fd, const char *name, struct sp_source_options options,
                                struct sp_source **source)
{
    SP_AUTO_FREE struct input_head *head = calloc(1, sizeof *head);
    SP_TRY_ALLOC(head);
    SP_TRY(sp_read_at(fd, head->bytes, SP_TEXT_HEAD_SIZE, 0, &head->size, name));
    SP_TRY(choose_format(name, head));
    SP_AUTO_CLOSE int own = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    if (own < 0)
        return sp_error_os(errno, "cannot read %s", name);
    return create_over(head, &own, name, options, source);
}

struct sp_error *sp_source_open(const char *path, struct sp_source_options options,
                                struct sp_source **source)
{
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "standard input" : path;
    SP_AUTO_CLOSE int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                    : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    if (fd < 0 && errno == EMFILE)
        return sp_error_remedy(sp_error_os(errno, "cannot open %s", name),
                               "each input needs a descriptor: raise `ulimit -Hn`, or add a few "
                               "at a time with --append");
    if (fd < 0 || fstat(fd, &status) != 0)
        return sp_error_os(errno, "cannot open %s", name);
    if (S_ISDIR(status.st_mode))
        return refuse_directory(fd, name);
    if (isatty(fd))
        return sp_error_usage("%s is a terminal, not a recording", name);

    SP_AUTO_FREE struct input_head *head = calloc(1, sizeof *head);
    SP_TRY_ALLOC(head);
    SP_TRY(read_head(fd, name, SP_MARKER_SIZE, head));
    if (sp_may_start_text(head->bytes))
        SP_TRY(read_head(fd, name, SP_TEXT_HEAD_SIZE, head));
    SP_TRY(choose_format(name, head));
    if (!S_ISREG(status.st_mode))
        SP_TRY(copy_to_scratch(&fd, name, head->bytes, head->size));
    return create_over(head, &fd, name, options, source);
}

void sp_source_destroy(struct sp_source *source)
{
    if (!source)
        return;
    SP_AUTO_FREE char *name = source->name;
    SP_AUTO_CLOSE int fd = source->fd;
    if (source->new_block)
        source->new_block->release(source->new_block);
    source->operations->destroy(source);
}

struct sp_error *sp_source_attachments(struct sp_source *source, bool only_new,
                                       struct sp_sink *sink)
{
    if (!source->operations->attachments)
        return NULL;
    return source->operations->attachments(source, only_new, sink);
}

struct sp_error *sp_source_measure(const struct sp_source *source, struct sp_source_extent *extent)
{
    SP_AUTO(sp_source_destroy) struct sp_source *copy = NULL;
    const struct sp_source_options options = {.defers_samples = true};
    SP_TRY(sp_source_over(source->fd, source->name, options, &copy));
    *extent = (struct sp_source_extent){0};
    for (;;) {
        const struct sp_record *record;
        SP_TRY(copy->operations->next(copy, &record));
        if (!record)
            break;
        if (record->type == SP_RECORD_END)
            extent->is_whole = true;
        if (record->type == SP_RECORD_ROTATION)
            extent->goes_on = true;
    }
    extent->position = copy->position;
    return NULL;
}
