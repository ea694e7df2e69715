#include "recorder/capture/worker.h"

#include <signal.h>
#include <sys/resource.h>

static struct sp_job *next_job(struct sp_worker *worker)
{
    struct sp_outbox *outbox = worker->outbox;
    pthread_mutex_lock(&outbox->lock);
    worker->running_job = false;
    while (!worker->first && !outbox->closed)
        pthread_cond_wait(&outbox->changed, &outbox->lock);
    struct sp_job *job = worker->first;
    if (job) {
        worker->first = job->next;
        worker->running_job = true;
    }
    pthread_mutex_unlock(&outbox->lock);
    return job;
}

static void *run_jobs(void *argument)
{
    struct sp_worker *worker = argument;
    /* The end of a segment waits for the jobs, so they are as urgent as the main thread. */
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, (id_t)getpid()));
    for (struct sp_job *job; (job = next_job(worker));)
        sp_outbox_close_job(worker->outbox, job->run(job, worker->outbox));
    return NULL;
}

/* Signals are for the main thread. */
static struct sp_error *start(struct sp_worker *worker)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int failure = pthread_create(&worker->thread, NULL, run_jobs, worker);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    worker->started = !failure;
    return failure ? sp_error_os(failure, "cannot start a thread") : NULL;
}

struct sp_error *sp_worker_post(struct sp_worker *worker, struct sp_job *job)
{
    struct sp_outbox *outbox = worker->outbox;
    job->next = NULL;
    pthread_mutex_lock(&outbox->lock);
    outbox->open_jobs++;
    *(worker->first ? &worker->last->next : &worker->first) = job;
    worker->last = job;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    struct sp_error *error = worker->started || outbox->closed ? NULL : start(worker);
    if (error)
        sp_outbox_close(outbox);
    return error;
}

bool sp_worker_is_idle(struct sp_worker *worker)
{
    pthread_mutex_lock(&worker->outbox->lock);
    bool idle = !worker->first && !worker->running_job;
    pthread_mutex_unlock(&worker->outbox->lock);
    return idle;
}

void sp_worker_stop(struct sp_worker *worker)
{
    if (worker->started)
        pthread_join(worker->thread, NULL);
    worker->started = false;
    run_jobs(worker);
}
