/* Reads a spool: finds its chunks, steps over damage, and yields the records in order. */
#pragma once

#include "formats/spool/chunk_index.h"

struct sp_spool_reader;

/* Indexes the chunks that the file has now. `fd` must allow pread; it and `name` stay the
 * caller's. With `read_ahead`, a thread expands chunks before they are needed. */
SP_MUST_CHECK struct sp_error *sp_spool_reader_create(int fd, const char *name, bool read_ahead,
                                                      struct sp_spool_reader **reader);
void sp_spool_reader_destroy(struct sp_spool_reader *reader);
SP_DEFINE_AUTO(struct sp_spool_reader, sp_spool_reader_destroy)

const struct sp_recording *sp_spool_reader_recording(const struct sp_spool_reader *reader);

/* Passes on every attachment. Call it before the timeline is read. */
SP_MUST_CHECK struct sp_error *sp_spool_reader_attachments(struct sp_spool_reader *reader,
                                                           struct sp_sink *sink);

/* The next timeline record, valid until the next call; NULL at the end. Lost chunks yield a GAP
 * with SP_GAP_DAMAGED. A spool without an END record is cut, or still growing. */
SP_MUST_CHECK struct sp_error *sp_spool_reader_next(struct sp_spool_reader *reader,
                                                    const struct sp_record **record);

/* The chunk of the last record, or NULL before the first. */
const struct sp_chunk_place *sp_spool_reader_position(const struct sp_spool_reader *reader);
