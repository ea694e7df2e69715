/* Turns the records of one segment into chunks. It does no I/O and no compression, so that the
 * thread which drains the rings never waits: seal and write the chunks elsewhere, in order. */
#pragma once

#include "formats/spool/chunk.h"

struct sp_encoder;

/* Takes ownership of each finished chunk, also when it fails. */
struct sp_chunk_sink {
    struct sp_error *(*take)(struct sp_chunk_sink *sink, struct sp_chunk *chunk);
};

SP_MUST_CHECK struct sp_error *sp_encoder_create(const struct sp_recording *recording,
                                                 struct sp_chunk_sink *sink,
                                                 struct sp_encoder **encoder);
void sp_encoder_destroy(struct sp_encoder *encoder);
SP_DEFINE_AUTO(struct sp_encoder, sp_encoder_destroy)

/* Adds a record of any type, and finishes a chunk that is full. */
SP_MUST_CHECK struct sp_error *sp_encoder_add(struct sp_encoder *encoder,
                                              const struct sp_record *record);

/* The caller promises that no timeline record older than `time_ns` will follow. */
void sp_encoder_advance(struct sp_encoder *encoder, uint64_t time_ns);

/* Finishes the open chunks: attachments if there are any, then the timeline, even if empty. */
SP_MUST_CHECK struct sp_error *sp_encoder_flush(struct sp_encoder *encoder);
