/* Writes a spool from one thread: an encoder whose chunks are sealed and written at once. */
#pragma once

#include "formats/spool/encoder.h"

struct sp_spool_writer;

/* Writes the header. The descriptor and its name stay the caller's. */
SP_MUST_CHECK struct sp_error *sp_spool_writer_create(int fd, const char *name,
                                                      const struct sp_recording *recording,
                                                      struct sp_spool_writer **writer);
/* Add records to this, and flush it last. */
struct sp_encoder *sp_spool_writer_encoder(struct sp_spool_writer *writer);
void sp_spool_writer_destroy(struct sp_spool_writer *writer);
SP_DEFINE_AUTO(struct sp_spool_writer, sp_spool_writer_destroy)
