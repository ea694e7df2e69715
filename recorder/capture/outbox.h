/* Records that wait for the draining thread to collect them. Any thread may add one. */
#pragma once

#include <pthread.h>

#include "formats/spool/record.h"

struct sp_outbox {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct sp_queued_record *first, *last;
    _Atomic size_t bytes;
    size_t open_jobs;       /* which may still add records */
    struct sp_error *error; /* the first that a job met */
    _Atomic bool closed;    /* nothing more will be collected, so long jobs give up */
};

#define SP_EMPTY_OUTBOX                                                                            \
    ((struct sp_outbox){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER})

/* Copies a FILE or a NOTE. A note's kind and advice must be static. */
SP_MUST_CHECK struct sp_error *sp_outbox_add(struct sp_outbox *outbox, struct sp_record record);
SP_MUST_CHECK struct sp_error *sp_outbox_note(struct sp_outbox *outbox, enum sp_severity severity,
                                              const char *kind, const char *subject,
                                              const char *advice);
/* For jobs, never the draining thread: waits while the outbox is full, then adds the piece. */
SP_MUST_CHECK struct sp_error *sp_outbox_add_piece(struct sp_outbox *outbox,
                                                   struct sp_file_record piece);

/* Counts a job as done, and takes its error if it has one. */
void sp_outbox_close_job(struct sp_outbox *outbox, struct sp_error *error);

/* Passes on records up to about `most_bytes`. With `to_the_end`, it waits for every open job. */
SP_MUST_CHECK struct sp_error *sp_outbox_deliver(struct sp_outbox *outbox, size_t most_bytes,
                                                 bool to_the_end, struct sp_sink *sink);

/* Wakes the jobs that wait for room. */
void sp_outbox_close(struct sp_outbox *outbox);
/* Once no job is open. */
void sp_outbox_free(struct sp_outbox *outbox);
