/* A whole analysis: recordings in, rows out. It decides which inputs the database lacks, and in
 * what order they are read. */
#pragma once

#include "analyze/ingest/ingest.h"

/* The runs that the inputs made or extended. */
struct sp_ingest_result {
    int64_t *run_ids;
    size_t run_count;
    size_t repeated_inputs; /* those that the database already held */
};

static inline void sp_ingest_result_free(struct sp_ingest_result *result)
{
    free(result->run_ids);
}
#define SP_AUTO_INGEST_RESULT __attribute__((cleanup(sp_ingest_result_free)))

/* Adds the inputs to a database, which may be empty. It begins a transaction once they are open, as
 * a pipe may take long, and leaves it for the caller to commit. `result` may be NULL. */
SP_MUST_CHECK struct sp_error *sp_ingest_inputs(const struct sp_ingest_options *options,
                                                const char *const *paths, size_t count,
                                                struct sp_connection *connection,
                                                struct sp_ingest_result *result);

/* What the database has of an input's segment. */
enum sp_stored_part {
    SP_STORED_NOTHING,
    SP_STORED_START, /* the input has more, or may have */
    SP_STORED_ALL,
};

/* `*run_id` is set unless nothing is stored. */
SP_MUST_CHECK struct sp_error *sp_find_stored_part(struct sp_store *store,
                                                   const struct sp_source *source,
                                                   enum sp_stored_part *part, int64_t *run_id);

/* Every input and every module stays open. */
void sp_allow_many_descriptors(void);
