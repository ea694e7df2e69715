#include "analyze/ingest/batch_queue.h"

#include <assert.h>
#include <pthread.h>

enum {
    /* Past this, the committing thread is the limit. */
    MOST_THREADS = 16,
    /* One for each thread, the one that is being filled, and one to keep the threads busy. */
    SPARE_BATCHES = 2,
    MOST_ITEMS_WITHOUT_A_BLOCK = 8192,
    /* A program that maps code between its samples has a snapshot for each. Past this many mappings
     * in one batch, its samples are unwound at once, so that the snapshots can go. */
    MOST_MAPPINGS = 1 << 18,
};

struct worker {
    struct sp_batch_queue *queue;
    struct sp_batch_unwinder *unwinder;
    pthread_t thread;
};

struct sp_batch_queue {
    struct sp_site_table *sites;
    struct sp_planner *planner;
    struct sp_committer *committer;
    struct sp_copy_policy policy;
    struct sp_batch_unwinder *own_unwinder;
    size_t mappings; /* in the snapshots that the current batch has caused */
    struct worker workers[MOST_THREADS];
    size_t worker_count, most_workers;

    /* A ring. Batches are numbered from 0: those before `committed` are gone, and `filled` is the
     * one that is being filled. */
    struct sp_batch batches[MOST_THREADS + SPARE_BATCHES];
    size_t ring_size, committed;

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_result;
    size_t filled, claimed;
    bool is_closing;
};

static struct sp_batch *batch_numbered(struct sp_batch_queue *queue, size_t number)
{
    return &queue->batches[number % queue->ring_size];
}

static struct sp_batch *current_batch(struct sp_batch_queue *queue)
{
    return batch_numbered(queue, queue->filled);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct sp_batch_queue *queue = worker->queue;
    pthread_mutex_lock(&queue->lock);
    while (!queue->is_closing) {
        if (queue->claimed == queue->filled) {
            pthread_cond_wait(&queue->has_work, &queue->lock);
            continue;
        }
        struct sp_batch *batch = batch_numbered(queue, queue->claimed++);
        pthread_mutex_unlock(&queue->lock);
        struct sp_error *error = sp_batch_unwind(batch, worker->unwinder);
        pthread_mutex_lock(&queue->lock);
        batch->error = error;
        batch->is_done = true;
        pthread_cond_signal(&queue->has_result);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

struct sp_error *sp_batch_queue_create(unsigned threads, struct sp_site_table *sites,
                                       struct sp_planner *planner, struct sp_committer *committer,
                                       struct sp_batch_queue **queue)
{
    SP_TRY_ALLOC(*queue = malloc(sizeof **queue));
    size_t most_workers = SP_MIN(threads, MOST_THREADS);
    **queue = (struct sp_batch_queue){.sites = sites,
                                      .planner = planner,
                                      .committer = committer,
                                      .most_workers = most_workers,
                                      .ring_size = most_workers + SPARE_BATCHES,
                                      .lock = PTHREAD_MUTEX_INITIALIZER,
                                      .has_work = PTHREAD_COND_INITIALIZER,
                                      .has_result = PTHREAD_COND_INITIALIZER};
    return NULL;
}

void sp_batch_queue_destroy(struct sp_batch_queue *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->is_closing = true;
    pthread_cond_broadcast(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);
    for (size_t i = 0; i < queue->worker_count; i++) {
        pthread_join(queue->workers[i].thread, NULL);
        sp_batch_unwinder_destroy(queue->workers[i].unwinder);
    }
    for (size_t i = 0; i < queue->ring_size; i++)
        sp_batch_free(&queue->batches[i]);
    sp_batch_unwinder_destroy(queue->own_unwinder);
    free(queue);
}

/* If a thread cannot be started, the work is only slower. */
static struct sp_error *add_worker(struct sp_batch_queue *queue)
{
    struct worker *worker = &queue->workers[queue->worker_count];
    worker->queue = queue;
    SP_TRY(sp_batch_unwinder_create(queue->sites, queue->planner, &worker->unwinder));
    if (pthread_create(&worker->thread, NULL, work, worker) == 0) {
        queue->worker_count++;
    } else {
        sp_batch_unwinder_destroy(worker->unwinder);
        queue->most_workers = queue->worker_count;
    }
    return NULL;
}

static struct sp_error *unwind_here(struct sp_batch_queue *queue, struct sp_batch *batch)
{
    if (!queue->own_unwinder)
        SP_TRY(sp_batch_unwinder_create(queue->sites, queue->planner, &queue->own_unwinder));
    batch->policy = queue->policy;
    SP_TRY(sp_batch_unwind(batch, queue->own_unwinder));
    sp_batch_release_snapshots(batch);
    queue->mappings = 0;
    return NULL;
}

/* Without `wait`, only if it is unwound. `*committed` tells. */
static struct sp_error *commit_oldest(struct sp_batch_queue *queue, bool wait, bool *committed)
{
    struct sp_batch *batch = batch_numbered(queue, queue->committed);
    pthread_mutex_lock(&queue->lock);
    while (wait && !batch->is_done)
        pthread_cond_wait(&queue->has_result, &queue->lock);
    *committed = batch->is_done;
    pthread_mutex_unlock(&queue->lock);
    if (!*committed)
        return NULL;
    SP_TRY(SP_TAKE(batch->error));
    SP_TRY(sp_commit_batch(queue->committer, batch));
    sp_batch_clear(batch);
    queue->committed++;
    return NULL;
}

static struct sp_error *end_batch(struct sp_batch_queue *queue)
{
    struct sp_batch *batch = current_batch(queue);
    if (!batch->items.count && !batch->samples.count) {
        sp_batch_clear(batch);
        return NULL;
    }
    batch->policy = queue->policy;
    batch->is_full = true;
    queue->mappings = 0;
    bool all_are_busy = queue->filled - queue->committed >= queue->worker_count;
    if (batch->samples.count && all_are_busy && queue->worker_count < queue->most_workers)
        SP_TRY(add_worker(queue));
    if (!queue->worker_count || batch->unwound)
        SP_TRY(unwind_here(queue, batch));

    pthread_mutex_lock(&queue->lock);
    queue->filled++;
    if (!queue->worker_count) {
        queue->claimed++;
        batch->is_done = true;
    }
    pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);

    for (bool committed = true; committed && queue->committed < queue->filled;) {
        bool ring_is_full = queue->filled - queue->committed == queue->ring_size;
        SP_TRY(commit_oldest(queue, ring_is_full, &committed));
    }
    return NULL;
}

struct sp_error *sp_batch_queue_begin(struct sp_batch_queue *queue, struct sp_sample_block *block)
{
    struct sp_error *error = end_batch(queue);
    if (error) {
        block->release(block);
        return error;
    }
    current_batch(queue)->block = block;
    return NULL;
}

void sp_batch_queue_set_policy(struct sp_batch_queue *queue, struct sp_copy_policy policy)
{
    queue->policy = policy;
}

struct sp_error *sp_batch_queue_add_sample(struct sp_batch_queue *queue,
                                           struct sp_process_snapshot *snapshot,
                                           const struct sp_record *sample)
{
    struct sp_batch *batch = current_batch(queue);
    assert(batch->block);
    struct sp_error *error =
        sp_vector_push(&batch->samples, (struct sp_batch_sample){.is_wanted = snapshot != NULL,
                                                                 .snapshot = snapshot,
                                                                 .time_ns = sample->time_ns,
                                                                 .tid = sample->tid});
    if (error) {
        sp_process_snapshot_release(snapshot);
        return error;
    }
    /* Only its process has the other reference. */
    if (snapshot && snapshot->references == 2)
        queue->mappings += snapshot->mappings.ranges.count;
    if (queue->mappings > MOST_MAPPINGS)
        return unwind_here(queue, batch);
    return NULL;
}

struct sp_error *sp_batch_queue_add(struct sp_batch_queue *queue, const struct sp_batch_item *item)
{
    struct sp_batch *batch = current_batch(queue);
    SP_TRY(sp_vector_push(&batch->items, *item));
    if (!batch->block && batch->items.count >= MOST_ITEMS_WITHOUT_A_BLOCK)
        return end_batch(queue);
    return NULL;
}

struct sp_arena *sp_batch_queue_arena(struct sp_batch_queue *queue)
{
    return &current_batch(queue)->rows;
}

struct sp_error *sp_batch_queue_add_row(struct sp_batch_queue *queue, enum sp_store_table table,
                                        const void *row)
{
    struct sp_batch_item item = {.kind = SP_ITEM_ROW, .table = table};
    SP_TRY(sp_copy_row(table, row, sp_batch_queue_arena(queue), &item.row));
    return sp_batch_queue_add(queue, &item);
}

struct sp_error *sp_batch_queue_drain(struct sp_batch_queue *queue)
{
    SP_TRY(end_batch(queue));
    while (queue->committed < queue->filled) {
        bool committed;
        SP_TRY(commit_oldest(queue, true, &committed));
    }
    return NULL;
}
