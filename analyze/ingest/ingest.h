/* An ingest turns inputs into rows of a store.
 *
 * It is fed one input after another, each in as many parts as it comes in, and a checkpoint between
 * any two calls makes the store whole up to there. A whole analysis, --append and --follow are all
 * made of these calls. */
#pragma once

#include "analyze/module/module.h"
#include "analyze/source/source.h"

struct sp_connection;
struct sp_store;

struct sp_progress {
    void (*report)(struct sp_progress *progress, uint64_t bytes_done, uint64_t bytes_total);
};

struct sp_ingest_options {
    struct sp_module_search search; /* without attachments, which come from the inputs */
    unsigned jobs;                  /* 0 for the CPUs available */
    const char *values;     /* the functions whose arguments are read, as a pattern; or NULL */
    bool keeps_interpreter; /* CPython's own frames, in stacks that have Python frames */
    bool separates_inputs;  /* each is a run of its own, even a segment or a copy of another */
    struct sp_progress *progress; /* may be NULL */
};

/* How many threads the options ask for. */
unsigned sp_ingest_jobs(const struct sp_ingest_options *options);

struct sp_ingest;

/* `bytes_total` is for the progress bar. Until it is destroyed, nothing else may add to the store.
 */
SP_MUST_CHECK struct sp_error *sp_ingest_create(const struct sp_ingest_options *options,
                                                struct sp_store *store, uint64_t bytes_total,
                                                struct sp_ingest **ingest);
/* Call it before the input that is being read is destroyed. */
void sp_ingest_destroy(struct sp_ingest *ingest);
SP_DEFINE_AUTO(struct sp_ingest, sp_ingest_destroy)

/* A binary is sought only once, so one that a later input carries must be given first. */
SP_MUST_CHECK struct sp_error *sp_ingest_take_binaries(struct sp_ingest *ingest,
                                                       struct sp_source *source);

/* The store must lack the input's segment. The segments of one recording come together. */
SP_MUST_CHECK struct sp_error *sp_ingest_begin_input(struct sp_ingest *ingest,
                                                     struct sp_source *source);
/* Reads all that the input has by now. */
SP_MUST_CHECK struct sp_error *sp_ingest_feed(struct sp_ingest *ingest);
/* The same in parts, each with one block of samples. The input may grow once it has no more. */
SP_MUST_CHECK struct sp_error *sp_ingest_feed_block(struct sp_ingest *ingest, bool *has_more);
SP_MUST_CHECK struct sp_error *sp_ingest_end_input(struct sp_ingest *ingest);

/* Adds and flushes every row that the records so far give. The caller may then commit. */
SP_MUST_CHECK struct sp_error *sp_ingest_checkpoint(struct sp_ingest *ingest);
/* The last checkpoint. It frees what it can beforehand, and does more at once. */
SP_MUST_CHECK struct sp_error *sp_ingest_finish(struct sp_ingest *ingest);

/* Of the input that is being read, or was last. */
struct sp_input_status {
    int64_t run_id;
    bool is_whole; /* its END has been read */
    bool goes_on;  /* it said that another segment follows */
    /* These say that samples were read before something that would have changed their rows. */
    bool has_late_binary, has_late_names;
};

struct sp_input_status sp_ingest_status(const struct sp_ingest *ingest);
