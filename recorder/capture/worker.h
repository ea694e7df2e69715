/* A thread that runs jobs in the order of their posting. It starts with the first job. */
#pragma once

#include "recorder/capture/outbox.h"

/* Embed it in a larger struct to give `run` its arguments. */
struct sp_job {
    /* Does the work, and frees what is the job's. An error ends the recording: lesser trouble is a
     * note. */
    struct sp_error *(*run)(struct sp_job *job, struct sp_outbox *outbox);
    struct sp_job *next;
};

/* Zeroed but for the outbox, whose lock it shares, a worker is idle. */
struct sp_worker {
    struct sp_outbox *outbox;
    struct sp_job *first, *last;
    pthread_t thread;
    bool started, running_job;
};

/* Never waits. Where no thread can be started, the job waits for sp_worker_stop. */
SP_MUST_CHECK struct sp_error *sp_worker_post(struct sp_worker *worker, struct sp_job *job);
bool sp_worker_is_idle(struct sp_worker *worker);
/* Call it once the outbox is closed. The remaining jobs run, so that they are freed. */
void sp_worker_stop(struct sp_worker *worker);
