/* An input of any format, as a stream of records.
 *
 * Most of an input is stack copies, and most of the work is in those. So a source can defer them:
 * its samples then come without registers and stacks, which are in blocks that other threads read.
 */
#pragma once

#include "formats/spool/chunk_index.h"
#include "formats/spool/record.h"
#include "formats/spool/sample_codec.h"
#include "formats/text_profile/reader.h"

/* What one thread needs to read blocks. Zeroed, it is ready. */
struct sp_sample_decoder {
    struct sp_sample_codec *codec;
    enum sp_arch arch; /* the codec's */
    struct sp_sample_record sample;
};

void sp_sample_decoder_free(struct sp_sample_decoder *decoder);

/* The whole samples of a stretch of the stream, in their order. */
struct sp_sample_block {
    /* Gives one that the stream has yielded, valid until the next call; NULL if it is malformed.
     * Every call for a block must have the same decoder, which serves no other meanwhile. */
    struct sp_error *(*next)(struct sp_sample_block *block, struct sp_sample_decoder *decoder,
                             const struct sp_sample_record **sample);
    /* For the stream's thread, before the source is destroyed. */
    void (*release)(struct sp_sample_block *block);
};

struct sp_source_options {
    bool threads; /* it may read ahead */
    bool defers_samples;
    bool is_growing;               /* for a spool: its end is not yet that of the stream */
    struct sp_chunk_places passed; /* for a spool: as in sp_spool_reading */
};

struct sp_source {
    const struct sp_source_operations *operations;
    struct sp_source_options options;
    struct sp_recording recording;
    char *name; /* as the user gave it */
    int fd;     /* a regular file; a pipe is copied to one first */
    uint64_t size;
    const struct sp_text_format *text_format; /* NULL unless it is text */
    bool is_known_to_be_whole;                /* without reading it */
    uint64_t bytes_read;                      /* for the progress bar */
    /* Grows along the stream, and is the same at the same record however much of a growing input
     * exists. */
    uint64_t position;
    /* Set if the last record begins a block. The caller takes it, and must keep it until it gets
     * the next one, or the stream gives no record. */
    struct sp_sample_block *new_block;
};

struct sp_source_operations {
    /* See sp_source_attachments. May be NULL. */
    struct sp_error *(*attachments)(struct sp_source *source, bool only_new, struct sp_sink *sink);
    /* Passes on KERNEL_SYMBOL records that are costly to find. Called at most once, if a kernel
     * frame is met, on another thread while the stream is read. May be NULL. */
    struct sp_error *(*find_kernel_symbols)(struct sp_source *source, struct sp_sink *sink);
    /* The next record, valid until the next call; NULL at the end. An input is whole if it yields
     * END and no damaged GAP. An attachment may come here too, before the first sample that needs
     * it. */
    struct sp_error *(*next)(struct sp_source *source, const struct sp_record **record);
    /* Once the stream has given NULL: takes in what has been added to the file. With `is_last`, it
     * grows no more. NULL for a format that cannot be followed. */
    struct sp_error *(*grow)(struct sp_source *source, bool is_last);
    /* Frees the format's own state and the struct, but not `name` or `fd`. */
    void (*destroy)(struct sp_source *source);
};

/* Whether these first 8 bytes are those of a spool or a perf.data. */
bool sp_starts_recording(const char *magic);
/* Whether more of the input must be seen to tell its format. */
bool sp_may_start_text(const char *magic);

/* Tells the format by content. "-" is standard input. */
SP_MUST_CHECK struct sp_error *sp_source_open(const char *path, struct sp_source_options options,
                                              struct sp_source **source);
/* The same for a regular file that is open, and stays the caller's. */
SP_MUST_CHECK struct sp_error *sp_source_over(int fd, const char *name,
                                              struct sp_source_options options,
                                              struct sp_source **source);
void sp_source_destroy(struct sp_source *source);
SP_DEFINE_AUTO(struct sp_source, sp_source_destroy)

/* Passes on FILE and KERNEL_SYMBOL records, before the stream is read: all, or those that came with
 * the last growth. */
SP_MUST_CHECK struct sp_error *sp_source_attachments(struct sp_source *source, bool only_new,
                                                     struct sp_sink *sink);

struct sp_source_extent {
    uint64_t position; /* at the end */
    bool is_whole;
    bool goes_on; /* it says that another segment follows */
};

/* Reads the input through, without moving its stream. */
SP_MUST_CHECK struct sp_error *sp_source_measure(const struct sp_source *source,
                                                 struct sp_source_extent *extent);

/* One for each format. `base` has the options, name, fd and size; the new source starts as a copy
 * of it. */
SP_MUST_CHECK struct sp_error *sp_spool_source_create(const struct sp_source *base,
                                                      struct sp_source **source);
SP_MUST_CHECK struct sp_error *sp_perf_data_source_create(const struct sp_source *base,
                                                          struct sp_source **source);
SP_MUST_CHECK struct sp_error *sp_text_source_create(const struct sp_source *base,
                                                     struct sp_source **source);
