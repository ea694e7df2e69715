/* Decodes the samples of one timeline chunk, and passes over its other records. A chunk decodes
 * without any other, so each can have a thread of its own. */
#pragma once

#include "formats/spool/chunk.h"
#include "formats/spool/sample_codec.h"

struct sp_chunk_samples {
    struct sp_cursor records, literals;
};

/* The codec serves this chunk until its last sample has been read. */
struct sp_chunk_samples sp_chunk_samples_start(const struct sp_chunk *chunk,
                                               struct sp_sample_codec *codec);

/* The sample borrows from the codec. After a malformed one, none is `*found`. */
SP_MUST_CHECK struct sp_error *sp_chunk_samples_next(struct sp_chunk_samples *samples,
                                                     struct sp_sample_codec *codec,
                                                     struct sp_sample_record *sample, bool *found);
