#include "formats/spool/read_ahead.h"

#include <stdatomic.h>

#include "formats/base/queue.h"

enum {
    CHUNKS_AHEAD = 1
};

struct sp_read_ahead {
    const struct sp_chunk_index *index;
    size_t first_place;
    bool thread_wanted, threaded;
    pthread_t thread;
    struct sp_queue loaded;
    struct sp_error *error;  /* set before the queue is closed */
    struct sp_chunk damaged; /* stands in the queue for a chunk that did not load */
    /* Faulting in fresh memory for each chunk would take longer than expanding it. */
    struct sp_chunk *_Atomic spare;
    struct sp_buffer scratch;
};

static struct sp_error *load(struct sp_read_ahead *ahead, const struct sp_chunk_place *place,
                             struct sp_chunk **chunk)
{
    *chunk = atomic_exchange(&ahead->spare, NULL);
    return sp_chunk_index_reload(ahead->index, place, &ahead->scratch, chunk);
}

void sp_read_ahead_give_back(struct sp_read_ahead *ahead, struct sp_chunk *chunk)
{
    if (ahead && chunk)
        chunk = atomic_exchange(&ahead->spare, chunk);
    sp_chunk_destroy(chunk);
}

static void release(struct sp_read_ahead *ahead, struct sp_chunk *chunk)
{
    if (chunk != &ahead->damaged)
        sp_chunk_destroy(chunk);
}

static void *load_all(void *argument)
{
    struct sp_read_ahead *ahead = argument;
    for (size_t i = ahead->first_place; i < ahead->index->places.count; i++) {
        const struct sp_chunk_place *place = &ahead->index->places.items[i];
        struct sp_chunk *chunk = NULL;
        if (place->header.kind != SP_CHUNK_TIMELINE)
            continue;
        ahead->error = load(ahead, place, &chunk);
        if (ahead->error)
            break;
        if (!sp_queue_put(&ahead->loaded, chunk ? chunk : &ahead->damaged)) {
            sp_chunk_destroy(chunk);
            break;
        }
    }
    sp_queue_close(&ahead->loaded);
    return NULL;
}

struct sp_error *sp_read_ahead_create(const struct sp_chunk_index *index, size_t first_place,
                                      bool threaded, struct sp_read_ahead **ahead)
{
    struct sp_read_ahead *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->index = index;
    new->first_place = first_place;
    new->loaded = SP_QUEUE_OF(CHUNKS_AHEAD);
    new->thread_wanted = threaded;
    *ahead = new;
    return NULL;
}

void sp_read_ahead_destroy(struct sp_read_ahead *ahead)
{
    if (!ahead)
        return;
    if (ahead->threaded) {
        sp_queue_close(&ahead->loaded);
        pthread_join(ahead->thread, NULL);
        for (struct sp_chunk *chunk; (chunk = sp_queue_take(&ahead->loaded));)
            release(ahead, chunk);
        sp_error_destroy(ahead->error);
    }
    sp_chunk_destroy(ahead->spare);
    sp_buffer_free(&ahead->scratch);
    free(ahead);
}

struct sp_error *sp_read_ahead_load(struct sp_read_ahead *ahead, const struct sp_chunk_place *place,
                                    struct sp_chunk **chunk)
{
    /* Without a thread it is only slower. */
    if (ahead->thread_wanted)
        ahead->threaded = pthread_create(&ahead->thread, NULL, load_all, ahead) == 0;
    ahead->thread_wanted = false;
    if (!ahead->threaded)
        return load(ahead, place, chunk);
    struct sp_chunk *loaded = sp_queue_take(&ahead->loaded);
    *chunk = loaded == &ahead->damaged ? NULL : loaded;
    return loaded ? NULL : SP_TAKE(ahead->error);
}
