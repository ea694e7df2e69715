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

/* Fills the file at `database_path`, which is empty or a database to add to. The caller stages that
 * file: after a failure it is of no use. `result` may be NULL. */
SP_MUST_CHECK struct sp_error *sp_ingest(const struct sp_ingest_options *options,
                                         const char *database_path,
                                         struct sp_ingest_result *result);
