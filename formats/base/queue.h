/* A bounded queue of pointers between threads. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    SP_QUEUE_MAX_CAPACITY = 64
};

struct sp_queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    void *items[SP_QUEUE_MAX_CAPACITY];
    size_t first, count, capacity;
    bool closed;
};

#define SP_QUEUE_OF(most)                                                                          \
    ((struct sp_queue){.lock = PTHREAD_MUTEX_INITIALIZER,                                          \
                       .changed = PTHREAD_COND_INITIALIZER,                                        \
                       .capacity = (most)})

/* Waits for room. False if the queue is closed; the item is then still the caller's. */
bool sp_queue_put(struct sp_queue *queue, void *item);
/* Waits for an item. NULL once the queue is closed and empty. */
void *sp_queue_take(struct sp_queue *queue);
void sp_queue_close(struct sp_queue *queue);
