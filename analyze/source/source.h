/* An input of either format, as a stream of records. */
#pragma once

#include "formats/spool/record.h"

struct sp_source {
    const struct sp_source_operations *operations;
    struct sp_recording recording;
    char *name; /* as the user gave it */
    int fd;     /* a regular file; a pipe is copied to one first */
    uint64_t size;
    uint64_t bytes_read; /* for the progress bar */
    /* Grows along the stream, and is the same at the same record however much of a growing input
     * exists. Samples before a position that was stored earlier are not stored again. */
    uint64_t position;
};

struct sp_source_operations {
    /* Passes on FILE and KERNEL_SYMBOL records, before the stream is read. May be NULL. */
    struct sp_error *(*attachments)(struct sp_source *source, struct sp_sink *sink);
    /* Passes on KERNEL_SYMBOL records that are costly to find. Called at most once, if a kernel
     * frame is met, on another thread while the stream is read. May be NULL. */
    struct sp_error *(*find_kernel_symbols)(struct sp_source *source, struct sp_sink *sink);
    /* The next record, valid until the next call; NULL at the end. An input is whole if it yields
     * END and no damaged GAP. A FILE may come here too, before the first sample that needs it. */
    struct sp_error *(*next)(struct sp_source *source, const struct sp_record **record);
    /* Frees the format's own state and the struct, but not `name` or `fd`. */
    void (*destroy)(struct sp_source *source);
};

/* Whether these first 8 bytes are those of a spool or a perf.data. */
bool sp_starts_recording(const char *magic);

/* Tells the format by content. "-" is standard input. With `threads`, it may read ahead. */
SP_MUST_CHECK struct sp_error *sp_source_open(const char *path, bool threads,
                                              struct sp_source **source);
void sp_source_destroy(struct sp_source *source);
SP_DEFINE_AUTO(struct sp_source, sp_source_destroy)

/* One for each format. `base` has name, fd and size; the new source starts as a copy of it. */
SP_MUST_CHECK struct sp_error *sp_spool_source_create(const struct sp_source *base, bool threads,
                                                      struct sp_source **source);
SP_MUST_CHECK struct sp_error *sp_perf_data_source_create(const struct sp_source *base,
                                                          bool threads, struct sp_source **source);
