/* Loads the timeline chunks of an index in order, on a thread of its own if asked to. */
#pragma once

#include "formats/spool/chunk_index.h"

struct sp_read_ahead;

/* The index must not grow until this is destroyed. */
SP_MUST_CHECK struct sp_error *sp_read_ahead_create(const struct sp_chunk_index *index,
                                                    size_t first_place, bool threaded,
                                                    struct sp_read_ahead **ahead);
void sp_read_ahead_destroy(struct sp_read_ahead *ahead);

/* As sp_chunk_index_load. Call it for every timeline chunk, in order. */
SP_MUST_CHECK struct sp_error *sp_read_ahead_load(struct sp_read_ahead *ahead,
                                                  const struct sp_chunk_place *place,
                                                  struct sp_chunk **chunk);

/* Destroys a chunk, or keeps its memory for a later one. Either may be NULL. */
void sp_read_ahead_give_back(struct sp_read_ahead *ahead, struct sp_chunk *chunk);
