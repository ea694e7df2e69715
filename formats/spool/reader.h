/* Reads a spool: finds its chunks, steps over damage, and yields the records in order. */
#pragma once

#include "formats/spool/chunk_index.h"

struct sp_spool_reader;

struct sp_spool_reading {
    bool reads_ahead;  /* a thread expands chunks before they are needed */
    bool skips_stacks; /* samples come as from sp_sample_decode_head */
    bool is_growing;   /* what only the end of the file can show is held back */
    /* The timeline starts after the last of these chunks, which an earlier reader found. The
     * attachments among them are read too. */
    struct sp_chunk_places passed;
};

/* Indexes the chunks that the file has now. `fd` must allow pread; it and `name` stay the
 * caller's. */
SP_MUST_CHECK struct sp_error *sp_spool_reader_create(int fd, const char *name,
                                                      struct sp_spool_reading reading,
                                                      struct sp_spool_reader **reader);
void sp_spool_reader_destroy(struct sp_spool_reader *reader);
SP_DEFINE_AUTO(struct sp_spool_reader, sp_spool_reader_destroy)

const struct sp_recording *sp_spool_reader_recording(const struct sp_spool_reader *reader);

/* Valid until the reader grows. */
struct sp_chunk_places sp_spool_reader_chunks(const struct sp_spool_reader *reader);

/* Whether the last timeline chunk has an END record. */
SP_MUST_CHECK struct sp_error *sp_spool_reader_find_end(const struct sp_spool_reader *reader,
                                                        bool *has_end);

/* Passes on every attachment, or those of the last growth. Call it before the timeline is read. */
SP_MUST_CHECK struct sp_error *sp_spool_reader_attachments(struct sp_spool_reader *reader,
                                                           bool only_new, struct sp_sink *sink);

/* The next timeline record, valid until the next call; NULL at the end. Lost chunks yield a GAP
 * with SP_GAP_DAMAGED. A spool without an END record is cut, or still growing. */
SP_MUST_CHECK struct sp_error *sp_spool_reader_next(struct sp_spool_reader *reader,
                                                    const struct sp_record **record);

/* Once the timeline has given NULL: indexes the chunks that the file has gained. */
SP_MUST_CHECK struct sp_error *sp_spool_reader_grow(struct sp_spool_reader *reader, bool is_last);

/* The chunk of the last record, or NULL before the first. */
const struct sp_chunk_place *sp_spool_reader_position(const struct sp_spool_reader *reader);

/* The caller may take over the chunk that is being read. It must then keep it until the reader has
 * another, or gives NULL. */
bool sp_spool_reader_has_chunk(const struct sp_spool_reader *reader);
struct sp_chunk *sp_spool_reader_take_chunk(struct sp_spool_reader *reader);
void sp_spool_reader_give_back(struct sp_spool_reader *reader, struct sp_chunk *chunk);
