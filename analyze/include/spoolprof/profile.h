/* The unwound, named samples of a spool or a perf.data file, also while a spool grows. They are the
 * rows of sp-analyze's view `samples`, in the same order, without a database. Link with
 * `pkg-config --libs spoolprof`.
 *
 * Errors are as in spoolprof/symbolize.h. One thread at a time may use a reader. Different readers
 * may be used at once. */
#ifndef SPOOLPROF_PROFILE_H
#define SPOOLPROF_PROFILE_H

#include <spoolprof/symbolize.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* All that it points to lives as long as the reader. */
struct sp_sample {
    const char *event; /* "cpu", "off-cpu", "heap", ... */
    const char *unit;  /* of the weight: "nanoseconds", "bytes" or "count" */
    uint64_t weight;
    int64_t time_ns; /* since the recording's start */
    uint32_t pid, tid;
    const char *process, *thread;
    int32_t cpu;     /* -1 if unknown */
    bool is_guessed; /* some frames were found without unwind information */
    /* How the stack ends: "complete", "truncated", "missing_binary", "no_unwind_info", "broken" or
     * "unknown". With "unsampled", this is CPU time that no sample covers. */
    const char *unwind;
    /* Innermost first. Samples with the same pointer have the same stack. */
    const struct sp_frame *const *frames;
    size_t frame_count;
};

struct sp_reader;

/* `path` is a regular file. `options` are those of sp_resolver_create, and --follow for a spool
 * that is still being written. */
struct sp_reader *sp_reader_open(const char *path, const char *const *options, char **error);
void sp_reader_close(struct sp_reader *reader);

/* Fills in the next samples, at most `capacity`, and returns how many. It never waits: 0 means the
 * end or, with --follow, that there are no more yet. After an error, every call fails. */
ssize_t sp_reader_next(struct sp_reader *reader, struct sp_sample *samples, size_t capacity,
                       char **error);

/* Whether every sample has been given, and no more will come. */
bool sp_reader_has_ended(const struct sp_reader *reader);

/* The reasons found so far to doubt the samples, such as a missing binary or a damaged file, each
 * with its remedy. Returns how many. The array lasts until the next sp_reader_next. */
size_t sp_reader_warnings(const struct sp_reader *reader, const char *const **warnings);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
