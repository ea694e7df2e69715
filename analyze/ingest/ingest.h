/* The analysis: inputs in, database out. */
#pragma once

#include "analyze/module/module.h"

struct sp_progress {
    void (*report)(struct sp_progress *progress, uint64_t bytes_done, uint64_t bytes_total);
};

struct sp_ingest_options {
    const char *const *inputs;
    size_t input_count;
    struct sp_module_search search; /* without attachments, which come from the inputs */
    unsigned jobs;                  /* 0 for the CPUs available */
    struct sp_progress *progress;   /* may be NULL */
};

/* The runs that the inputs made or extended. The caller frees `run_ids`. */
struct sp_ingest_result {
    int64_t *run_ids;
    size_t run_count;
    size_t repeated_inputs; /* those that the database already held whole */
};

struct sp_connection;

/* Adds the inputs to a database, which may be empty. It begins a transaction once they are open, as
 * a pipe may take long, and leaves it for the caller to commit. `result` may be NULL. */
SP_MUST_CHECK struct sp_error *sp_ingest_into(const struct sp_ingest_options *options,
                                              struct sp_connection *connection,
                                              struct sp_ingest_result *result);

/* Makes a whole database of the empty file at `staged_path`. After a failure it is of no use. */
SP_MUST_CHECK struct sp_error *sp_ingest(const struct sp_ingest_options *options,
                                         const char *staged_path, struct sp_ingest_result *result);
