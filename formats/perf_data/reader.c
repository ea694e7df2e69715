#include "formats/perf_data/reader.h"

#include "formats/base/queue.h"

enum {
    BATCHES_AHEAD = 2,
    BATCH_ENTRIES = 1024,
    BATCH_BYTES = 2 << 20,
    SMALLEST_FILE_FOR_THREAD = 1 << 20,
    CACHE_LINE = 64,
    PREFETCH_DISTANCE = 4,
    PREFETCHED_BYTES = 5 * CACHE_LINE, /* the chains and the registers */
};

/* How far the file had been read when a batch was full. */
struct read_progress {
    uint64_t bytes_read;
    bool is_last;
    enum sp_perf_ending ending;
};

struct sp_perf_batch {
    struct sp_perf_entry entries[BATCH_ENTRIES];
    size_t count;
    struct read_progress progress;
    struct sp_error *error; /* comes after the entries */
    struct sp_perf_batch *next_returned;
};

struct sp_perf_reader {
    struct sp_perf_window window; /* the thread's, while it runs */
    uint64_t first_time_ns;
    bool wants_thread, has_thread;
    pthread_t thread;
    struct sp_queue full;

    pthread_mutex_t lock;
    struct sp_perf_batch *returned; /* their records are yet to be released */

    /* The batch that is being read. Once it is taken, it may be gone after its last entry. */
    struct sp_perf_batch *current;
    bool owns_current;
    size_t count, taken;
    struct read_progress progress;
    struct sp_error *error;
};

static struct sp_error *add_entries(struct sp_perf_window *window, struct sp_perf_batch *batch)
{
    for (size_t bytes = 0; batch->count < BATCH_ENTRIES && bytes < BATCH_BYTES;) {
        const struct sp_perf_entry *entry;
        SP_TRY(sp_perf_window_next(window, &entry));
        if (!entry) {
            batch->progress.is_last = true;
            break;
        }
        batch->entries[batch->count++] = *entry;
        bytes += entry->raw.bytes.size;
    }
    return NULL;
}

void sp_perf_reader_give_back(struct sp_perf_reader *reader, struct sp_perf_batch *batch)
{
    pthread_mutex_lock(&reader->lock);
    batch->next_returned = reader->returned;
    reader->returned = batch;
    pthread_mutex_unlock(&reader->lock);
}

/* Returns one of them for the next use, if there is any. */
static struct sp_perf_batch *release_returned(struct sp_perf_reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    struct sp_perf_batch *batch = SP_TAKE(reader->returned);
    pthread_mutex_unlock(&reader->lock);
    struct sp_perf_batch *spare = NULL;
    for (; batch; batch = spare->next_returned) {
        for (size_t i = 0; i < batch->count; i++)
            sp_perf_stream_release(reader->window.stream, &batch->entries[i].raw);
        free(spare);
        spare = batch;
    }
    return spare;
}

/* NULL without memory. */
static struct sp_perf_batch *fill_batch(struct sp_perf_reader *reader)
{
    struct sp_perf_batch *batch = release_returned(reader);
    if (!batch)
        batch = malloc(sizeof *batch);
    if (!batch)
        return NULL;
    batch->count = 0;
    batch->progress.is_last = false;
    batch->error = add_entries(&reader->window, batch);
    if (batch->error)
        batch->progress.is_last = true;
    batch->progress.bytes_read = sp_perf_stream_bytes_read(reader->window.stream);
    batch->progress.ending = sp_perf_stream_ending(reader->window.stream);
    return batch;
}

static void destroy_batch(struct sp_perf_batch *batch)
{
    sp_error_destroy(batch->error);
    free(batch);
}

static void *read_ahead(void *argument)
{
    struct sp_perf_reader *reader = argument;
    for (bool is_last = false; !is_last;) {
        struct sp_perf_batch *batch = fill_batch(reader);
        if (!batch)
            break;
        is_last = batch->progress.is_last;
        if (!sp_queue_put(&reader->full, batch)) {
            destroy_batch(batch);
            break;
        }
    }
    sp_queue_close(&reader->full);
    return NULL;
}

struct sp_error *sp_perf_reader_create(const struct sp_perf_file *file, bool threads,
                                       struct sp_perf_reader **reader)
{
    SP_AUTO(sp_perf_reader_destroy) struct sp_perf_reader *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->wants_thread = threads && file->data.size >= SMALLEST_FILE_FOR_THREAD;
    new->full = SP_QUEUE_OF(BATCHES_AHEAD);
    new->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    SP_TRY(sp_perf_window_start(&new->window, file));
    SP_TRY(sp_perf_window_first_time(&new->window, &new->first_time_ns));
    *reader = SP_TAKE(new);
    return NULL;
}

void sp_perf_reader_destroy(struct sp_perf_reader *reader)
{
    if (!reader)
        return;
    sp_queue_close(&reader->full);
    if (reader->has_thread)
        pthread_join(reader->thread, NULL);
    for (struct sp_perf_batch *batch; (batch = sp_queue_take(&reader->full));)
        destroy_batch(batch);
    if (reader->owns_current)
        free(reader->current);
    free(release_returned(reader));
    sp_error_destroy(reader->error);
    sp_perf_window_free(&reader->window);
    free(reader);
}

/* Samples lie too far apart for the processor to see the next one coming. */
static void prefetch(struct sp_bytes record)
{
    for (size_t offset = 0; offset < SP_MIN(record.size, PREFETCHED_BYTES); offset += CACHE_LINE)
        __builtin_prefetch(record.data + offset);
    __builtin_prefetch(record.data + record.size - SP_MIN(record.size, 2 * sizeof(uint64_t)));
}

static struct sp_error *advance(struct sp_perf_reader *reader)
{
    if (reader->owns_current)
        sp_perf_reader_give_back(reader, reader->current);
    reader->owns_current = false;
    /* Without a thread the work is only slower. */
    if (reader->wants_thread)
        reader->has_thread = pthread_create(&reader->thread, NULL, read_ahead, reader) == 0;
    reader->wants_thread = false;
    struct sp_perf_batch *batch =
        reader->has_thread ? sp_queue_take(&reader->full) : fill_batch(reader);
    SP_TRY_ALLOC(batch);
    reader->current = batch;
    reader->owns_current = true;
    reader->count = batch->count;
    reader->taken = 0;
    reader->progress = batch->progress;
    reader->error = SP_TAKE(batch->error);
    return NULL;
}

struct sp_error *sp_perf_reader_next(struct sp_perf_reader *reader,
                                     const struct sp_perf_entry **entry)
{
    while (reader->taken == reader->count) {
        if (reader->progress.is_last) {
            *entry = NULL;
            return SP_TAKE(reader->error);
        }
        SP_TRY(advance(reader));
    }
    const struct sp_perf_batch *batch = reader->current;
    if (reader->taken + PREFETCH_DISTANCE < reader->count)
        prefetch(batch->entries[reader->taken + PREFETCH_DISTANCE].raw.bytes);
    *entry = &batch->entries[reader->taken++];
    return NULL;
}

bool sp_perf_reader_has_batch(const struct sp_perf_reader *reader)
{
    return reader->owns_current;
}

struct sp_perf_batch *sp_perf_reader_take_batch(struct sp_perf_reader *reader, size_t *entries)
{
    reader->owns_current = false;
    *entries = reader->count;
    return reader->current;
}

uint64_t sp_perf_reader_first_time(const struct sp_perf_reader *reader)
{
    return reader->first_time_ns;
}

uint64_t sp_perf_reader_bytes_read(const struct sp_perf_reader *reader)
{
    return reader->progress.bytes_read;
}

enum sp_perf_ending sp_perf_reader_ending(const struct sp_perf_reader *reader)
{
    return reader->progress.ending;
}
