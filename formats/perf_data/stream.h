/* The records of a perf.data file in file order, with the compressed ones unpacked. Nothing else is
 * copied, and memory is given back as soon as the records in it are released. For one thread, but
 * any other may read a record that it holds. */
#pragma once

#include "formats/base/buffer.h"

enum {
    /* Unpacked bytes for each compressed one, over the whole file. */
    SP_PERF_MAX_EXPANSION = 8192,
};

struct sp_perf_raw_record {
    struct sp_bytes bytes;       /* with its header; not always aligned */
    struct sp_perf_block *block; /* NULL for one that lies in the file */
};

enum sp_perf_ending {
    SP_PERF_ENDS_WHOLE,
    SP_PERF_ENDS_CUT,     /* in the middle of a record */
    SP_PERF_ENDS_DAMAGED, /* perf.data has no marker to find the next record by */
};

struct sp_perf_stream;

/* `data` lies in a read-only mapping of a file. */
SP_MUST_CHECK struct sp_error *sp_perf_stream_create(struct sp_bytes data,
                                                     struct sp_perf_stream **stream);
/* Releases every record too. */
void sp_perf_stream_destroy(struct sp_perf_stream *stream);
SP_DEFINE_AUTO(struct sp_perf_stream, sp_perf_stream_destroy)

/* The record is valid until it is released. Its data is NULL at the end. Of perf's own records,
 * only those that lie in the file are given. */
SP_MUST_CHECK struct sp_error *sp_perf_stream_next(struct sp_perf_stream *stream,
                                                   struct sp_perf_raw_record *record);
void sp_perf_stream_release(struct sp_perf_stream *stream, const struct sp_perf_raw_record *record);

/* Reads all of `data` with a stream of its own. Each record is valid only during its visit. */
SP_MUST_CHECK struct sp_error *
sp_perf_stream_each(struct sp_bytes data,
                    struct sp_error *(*visit)(void *context, struct sp_bytes record),
                    void *context);

uint64_t sp_perf_stream_bytes_read(const struct sp_perf_stream *stream);
enum sp_perf_ending sp_perf_stream_ending(const struct sp_perf_stream *stream);
