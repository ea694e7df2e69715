#include "formats/base/queue.h"

bool sp_queue_put(struct sp_queue *queue, void *item)
{
    pthread_mutex_lock(&queue->lock);
    while (!queue->closed && queue->count == queue->capacity)
        pthread_cond_wait(&queue->changed, &queue->lock);
    bool open = !queue->closed;
    if (open)
        queue->items[(queue->first + queue->count++) % SP_QUEUE_MAX_CAPACITY] = item;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    return open;
}

void *sp_queue_take(struct sp_queue *queue)
{
    void *item = NULL;
    pthread_mutex_lock(&queue->lock);
    while (!queue->closed && !queue->count)
        pthread_cond_wait(&queue->changed, &queue->lock);
    if (queue->count) {
        item = queue->items[queue->first++ % SP_QUEUE_MAX_CAPACITY];
        queue->count--;
    }
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    return item;
}

void sp_queue_close(struct sp_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}
