/* A sample's fields in a chunk. Registers and stacks are coded against the thread's last ones. */
#pragma once

#include "formats/base/cursor.h"
#include "formats/spool/record.h"

/* Serves one direction: encoding or decoding. */
struct sp_sample_codec;

SP_MUST_CHECK struct sp_error *sp_sample_codec_create(enum sp_arch arch,
                                                      struct sp_sample_codec **codec);
void sp_sample_codec_destroy(struct sp_sample_codec *codec);

/* Forgets everything, for a new chunk. */
void sp_sample_codec_reset(struct sp_sample_codec *codec);

SP_MUST_CHECK struct sp_error *sp_sample_encode(struct sp_sample_codec *codec, uint32_t tid,
                                                const struct sp_sample_record *sample,
                                                struct sp_buffer *body, struct sp_buffer *literals);

/* Reads only what a sample says of itself: its event, weight, CPU and allocation. It is left
 * without registers, chains and a stack. This needs no codec, and no earlier sample. */
void sp_sample_decode_head(struct sp_cursor *body, struct sp_sample_record *sample);

/* The sample borrows from the codec until the next call. Malformed input fails `body`. */
SP_MUST_CHECK struct sp_error *sp_sample_decode(struct sp_sample_codec *codec,
                                                struct sp_cursor *body, struct sp_cursor *literals,
                                                struct sp_sample_record *sample);
