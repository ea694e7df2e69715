#include "analyze/source/live_input.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "analyze/source/pipe_copier.h"
#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/spool/chunk.h"
#include "formats/spool/writers_lock.h"

/* inotify does not see what another host writes, so the file's size is asked for this often. */
#define POLLING_INTERVAL_MS 100
/* A recorder opens its next file before it lets go of the last. */
#define LONGEST_ROTATION_NS (2 * SP_NS_PER_SECOND)

enum {
    SEGMENT_DIGITS = 6,
    MOST_SEGMENT_DIGITS = 9,
};

struct sp_live_input {
    char *path;
    void (*notice)(const char *format, ...);
    int stop_fd;
    struct sp_live_idler *idler; /* or NULL; it replaces the two above */
    unsigned stop_requests;
    struct sp_pipe_copier *pipe; /* NULL unless the current file is the copy of one */

    char *series;     /* the path without its number; NULL for a single file */
    uint32_t segment; /* the current file's number in it */

    int fd;
    char *name;
    uint64_t size;
    bool had_writer;
};

struct sp_error *sp_live_input_create(const char *path, int stop_fd,
                                      void (*notice)(const char *format, ...),
                                      struct sp_live_input **input)
{
    SP_TRY_ALLOC(*input = malloc(sizeof **input));
    **input = (struct sp_live_input){.notice = notice, .stop_fd = stop_fd, .fd = -1};
    SP_TRY_ALLOC((*input)->path = strdup(path));
    return NULL;
}

struct sp_error *sp_live_input_create_idling(const char *path, struct sp_live_idler *idler,
                                             struct sp_live_input **input)
{
    SP_TRY(sp_live_input_create(path, -1, NULL, input));
    (*input)->idler = idler;
    return NULL;
}

void sp_live_input_destroy(struct sp_live_input *input)
{
    if (!input)
        return;
    sp_pipe_copier_destroy(input->pipe);
    sp_close_at_scope_end(&input->fd);
    free(input->path);
    free(input->series);
    free(input->name);
    free(input);
}

/* Ctrl-C reaches a whole pipeline. The first one ends the recording, whose rest is then read. */
static bool must_stop(const struct sp_live_input *input)
{
    return input->stop_requests > (input->pipe ? 1U : 0U);
}

static void sleep_a_little(struct sp_live_input *input)
{
    if (input->idler) {
        if (!input->idler->idle(input->idler, POLLING_INTERVAL_MS))
            input->stop_requests += 2;
        return;
    }
    struct pollfd stop = {.fd = input->stop_fd, .events = POLLIN};
    struct signalfd_siginfo signal;
    if (poll(&stop, 1, POLLING_INTERVAL_MS) == 1 &&
        read(input->stop_fd, &signal, sizeof signal) == sizeof signal)
        input->stop_requests += signal.ssi_signo == SIGINT ? 1 : 2;
}

/* A file that never had a recorder's lock may be a copy that is being made, so it is waited for. */
static bool writer_is_gone(struct sp_live_input *input)
{
    if (input->pipe)
        return sp_pipe_copier_is_done(input->pipe);
    bool has_writer = sp_spool_has_writer(input->fd);
    if (has_writer)
        input->had_writer = true;
    return input->had_writer && !has_writer;
}

/* 0 if the name is not that of a rotated file. `*base_length` is of what precedes the dot. */
static uint32_t segment_of(const char *name, size_t *base_length)
{
    const char *dot = strrchr(name, '.');
    if (!dot)
        return 0;
    size_t digits = strspn(dot + 1, "0123456789");
    if (dot[1 + digits] || digits < SEGMENT_DIGITS || digits > MOST_SEGMENT_DIGITS)
        return 0;
    *base_length = (size_t)(dot - name);
    return (uint32_t)strtoul(dot + 1, NULL, 10);
}

/* The lowest number above the current one, or 0. --keep may have removed those between. */
static struct sp_error *find_next_segment(const struct sp_live_input *input, const char *series,
                                          uint32_t *next)
{
    const char *base = sp_base_name(series);
    SP_AUTO_FREE char *directory =
        base == series ? strdup(".") : strndup(series, (size_t)(base - series));
    SP_TRY_ALLOC(directory);
    DIR *listing = opendir(directory);
    if (!listing)
        return sp_error_os(errno, "cannot follow %s: cannot read %s", input->path, directory);
    *next = 0;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        size_t length = 0;
        uint32_t number = segment_of(entry->d_name, &length);
        bool belongs = length == strlen(base) && strncmp(entry->d_name, base, length) == 0;
        if (belongs && number > input->segment && (!*next || number < *next))
            *next = number;
    }
    closedir(listing);
    return NULL;
}

struct sp_error *sp_live_input_wait(struct sp_live_input *input, bool *has_grown, bool *is_over)
{
    sleep_a_little(input);
    *is_over = writer_is_gone(input) || must_stop(input);
    if (input->pipe)
        SP_TRY(sp_pipe_copier_check(input->pipe));
    /* A file that was cut short is over once a recorder has started the next. */
    uint32_t next = 0;
    if (input->series && !input->had_writer && !*is_over)
        SP_TRY(find_next_segment(input, input->series, &next));
    if (next)
        *is_over = true;

    struct stat status;
    if (fstat(input->fd, &status) != 0)
        return sp_error_os(errno, "cannot read %s", input->name);
    if ((uint64_t)status.st_size < input->size)
        return sp_error_new("%s became shorter while it was followed", input->name);
    *has_grown = (uint64_t)status.st_size > input->size;
    input->size = (uint64_t)status.st_size;
    return NULL;
}

/* Only a spool can be read in parts. Anything else is waited for to its end, if it has one. */
static struct sp_error *await_header(struct sp_live_input *input, bool *found)
{
    writer_is_gone(input);
    for (bool is_over = false;;) {
        uint8_t header[SP_SPOOL_HEADER_SIZE];
        size_t got;
        SP_TRY(sp_read_at(input->fd, header, sizeof header, 0, &got, input->name));
        bool is_spool = memcmp(header, sp_spool_magic, SP_MIN(got, SP_MARKER_SIZE)) == 0;
        bool may_grow = is_spool ? got < sizeof header
                                 : input->pipe && (got < SP_MARKER_SIZE ||
                                                   sp_starts_recording((const char *)header));
        *found = !may_grow || !must_stop(input);
        if (!may_grow || is_over)
            return NULL;
        bool has_grown;
        SP_TRY(sp_live_input_wait(input, &has_grown, &is_over));
    }
}

/* `*found` is false if there is no such file. */
static struct sp_error *open_file(struct sp_live_input *input, const char *path, bool *found)
{
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "standard input" : path;
    /* Opening a FIFO would wait for its writer, deaf to Ctrl-C. */
    SP_AUTO_CLOSE int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                    : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    *found = fd >= 0 || errno != ENOENT;
    if (!*found)
        return NULL;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return sp_error_os(errno, "cannot open %s", name);
    if (S_ISDIR(status.st_mode))
        return sp_error_os(EISDIR, "cannot follow %s", name);
    if (isatty(fd))
        return sp_error_usage("%s is a terminal, not a recording", name);

    sp_close_at_scope_end(&input->fd);
    input->fd = -1;
    free(input->name);
    SP_TRY_ALLOC(input->name = strdup(name));
    input->size = 0;
    input->had_writer = false;
    if (!S_ISREG(status.st_mode)) {
        SP_TRY(sp_open_scratch(&input->fd));
        return sp_pipe_copier_create(SP_TAKE_FD(fd), input->name, input->fd, &input->pipe);
    }
    input->fd = SP_TAKE_FD(fd);
    return NULL;
}

static struct sp_error *open_segment(struct sp_live_input *input, const char *series,
                                     uint32_t number, bool *found)
{
    SP_AUTO_BUFFER struct sp_buffer path = {0};
    sp_buffer_printf(&path, "%s.%0*u", series, SEGMENT_DIGITS, number);
    SP_TRY_ALLOC(sp_buffer_string(&path));
    SP_TRY(open_file(input, sp_buffer_string(&path), found));
    if (*found)
        input->segment = number;
    return NULL;
}

static struct sp_error *open_next_segment(struct sp_live_input *input, const char *series,
                                          bool *found)
{
    /* Listing the directory for each of thousands of files would take long. */
    SP_TRY(open_segment(input, series, input->segment + 1, found));
    if (*found)
        return NULL;
    uint32_t next;
    SP_TRY(find_next_segment(input, series, &next));
    if (!next)
        return NULL;
    return open_segment(input, series, next, found);
}

static struct sp_error *open_first(struct sp_live_input *input, bool *found)
{
    SP_TRY(open_file(input, input->path, found));
    size_t length = strlen(input->path);
    if (*found)
        input->segment = input->pipe ? 0 : segment_of(input->path, &length);
    else
        SP_TRY(open_next_segment(input, input->path, found));
    if (*found && input->segment)
        SP_TRY_ALLOC(input->series = strndup(input->path, length));
    return NULL;
}

static struct sp_error *await_first(struct sp_live_input *input, bool *found)
{
    SP_TRY(open_first(input, found));
    if (!*found && !input->idler)
        input->notice("waiting for %s, or for its rotated files; press Ctrl-C to stop",
                      input->path);
    while (!*found && !must_stop(input)) {
        sleep_a_little(input);
        SP_TRY(open_first(input, found));
    }
    return NULL;
}

static struct sp_error *await_next(struct sp_live_input *input, bool must_come, bool *found)
{
    uint64_t deadline_ns = UINT64_MAX;
    *found = false;
    while (input->series && !must_stop(input) && sp_clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
        SP_TRY(open_next_segment(input, input->series, found));
        if (*found || !must_come)
            break;
        if (deadline_ns == UINT64_MAX && writer_is_gone(input))
            deadline_ns = sp_clock_ns(CLOCK_MONOTONIC) + LONGEST_ROTATION_NS;
        sleep_a_little(input);
    }
    return NULL;
}

struct sp_error *sp_live_input_next_file(struct sp_live_input *input, bool must_come, bool *found)
{
    if (input->fd < 0)
        SP_TRY(await_first(input, found));
    else
        SP_TRY(await_next(input, must_come, found));
    return *found ? await_header(input, found) : NULL;
}

struct sp_error *sp_live_input_source(struct sp_live_input *input, bool threads,
                                      struct sp_source **source)
{
    const struct sp_source_options options = {
        .threads = threads, .defers_samples = true, .is_growing = true};
    SP_TRY(sp_source_over(input->fd, input->name, options, source));
    if (!(*source)->text_format)
        return NULL;
    sp_source_destroy(SP_TAKE(*source));
    return sp_error_new(
        "%s is text, which has no times and cannot be followed; analyze it once it is whole",
        input->name);
}

struct sp_live_file sp_live_input_file(const struct sp_live_input *input)
{
    return (struct sp_live_file){input->fd, input->name, input->pipe != NULL};
}

bool sp_live_input_is_one_file(const struct sp_live_input *input)
{
    return !input->pipe && !input->series;
}
