/* The recent part of a spool, as a source that an ingest can read as if it were a whole one.
 *
 * Old chunks are forgotten: what matters of them goes into a history (history.h), and they are
 * never read again. The source gives that history, and then the chunks that are left. */
#pragma once

#include "analyze/source/source.h"

struct sp_tail;

/* `fd` stays the caller's. `is_scratch` says that the file is our own copy of a pipe, whose
 * forgotten chunks can be given back to the disk. Anything but a spool is refused. */
SP_MUST_CHECK struct sp_error *sp_tail_create(int fd, const char *name, bool is_scratch,
                                              struct sp_tail **tail);
void sp_tail_destroy(struct sp_tail *tail);
SP_DEFINE_AUTO(struct sp_tail, sp_tail_destroy)

const struct sp_recording *sp_tail_recording(const struct sp_tail *tail);

/* How far the file goes by now, on the recording's clock. */
SP_MUST_CHECK struct sp_error *sp_tail_latest_time(const struct sp_tail *tail, uint64_t *time_ns);
/* The bytes that a new source would read. */
uint64_t sp_tail_size(const struct sp_tail *tail);

/* Forgets the chunks that end before this time. No source of the tail may be alive. */
SP_MUST_CHECK struct sp_error *sp_tail_forget(struct sp_tail *tail, uint64_t before_ns);

/* It can grow, and defers its samples. */
SP_MUST_CHECK struct sp_error *sp_tail_source(const struct sp_tail *tail, bool threads,
                                              struct sp_source **source);
