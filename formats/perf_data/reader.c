#include "formats/perf_data/reader.h"

#include "formats/base/queue.h"

enum {
    BATCH_COUNT = 4,
    BATCH_ENTRIES = 1024,
    BATCH_BYTES = 3 << 20,
    SMALLEST_FILE_FOR_THREAD = 1 << 20,
    CACHE_LINE = 64,
    PREFETCH_DISTANCE = 4,
    PREFETCHED_BYTES = 8 * CACHE_LINE, /* registers and the innermost frames */
};

struct batch {
    struct sp_perf_entry entries[BATCH_ENTRIES];
    size_t count;
    uint64_t bytes_read;
    bool is_last;
    enum sp_perf_ending ending;
    struct sp_error *error; /* comes after the entries */
};

struct sp_perf_reader {
    struct sp_perf_window window; /* the thread's, while it runs */
    uint64_t first_time_ns;
    bool wants_thread, has_thread;
    pthread_t thread;
    struct sp_queue empty, full;
    struct batch *current;
    size_t taken;
    struct batch batches[BATCH_COUNT];
};

static struct sp_error *add_entries(struct sp_perf_window *window, struct batch *batch)
{
    for (size_t bytes = 0; batch->count < BATCH_ENTRIES && bytes < BATCH_BYTES;) {
        const struct sp_perf_entry *entry;
        SP_TRY(sp_perf_window_next(window, &entry));
        if (!entry) {
            batch->is_last = true;
            break;
        }
        batch->entries[batch->count++] = *entry;
        bytes += entry->raw.bytes.size;
    }
    return NULL;
}

static void refill(struct sp_perf_window *window, struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        sp_perf_stream_release(window->stream, &batch->entries[i].raw);
    batch->count = 0;
    batch->error = add_entries(window, batch);
    batch->is_last |= batch->error != NULL;
    batch->bytes_read = sp_perf_stream_bytes_read(window->stream);
    batch->ending = sp_perf_stream_ending(window->stream);
}

static void *read_ahead(void *argument)
{
    struct sp_perf_reader *reader = argument;
    for (struct batch *batch; (batch = sp_queue_take(&reader->empty));) {
        refill(&reader->window, batch);
        bool is_last = batch->is_last;
        if (!sp_queue_put(&reader->full, batch) || is_last)
            break;
    }
    return NULL;
}

/* Without a thread the work is only slower. */
static void start_thread(struct sp_perf_reader *reader)
{
    reader->wants_thread = false;
    for (size_t i = 1; i < BATCH_COUNT; i++)
        sp_queue_put(&reader->empty, &reader->batches[i]);
    reader->has_thread = pthread_create(&reader->thread, NULL, read_ahead, reader) == 0;
}

struct sp_error *sp_perf_reader_create(const struct sp_perf_file *file, bool threads,
                                       struct sp_perf_reader **reader)
{
    SP_AUTO(sp_perf_reader_destroy) struct sp_perf_reader *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->wants_thread = threads && file->data.size >= SMALLEST_FILE_FOR_THREAD;
    new->empty = SP_QUEUE_OF(BATCH_COUNT);
    new->full = SP_QUEUE_OF(BATCH_COUNT);
    new->current = &new->batches[0];
    SP_TRY(sp_perf_window_start(&new->window, file));
    SP_TRY(sp_perf_window_first_time(&new->window, &new->first_time_ns));
    *reader = SP_TAKE(new);
    return NULL;
}

void sp_perf_reader_destroy(struct sp_perf_reader *reader)
{
    if (!reader)
        return;
    if (reader->has_thread) {
        sp_queue_close(&reader->empty);
        sp_queue_close(&reader->full);
        pthread_join(reader->thread, NULL);
    }
    for (size_t i = 0; i < BATCH_COUNT; i++)
        sp_error_destroy(reader->batches[i].error);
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

static void advance(struct sp_perf_reader *reader)
{
    if (reader->wants_thread)
        start_thread(reader);
    if (reader->has_thread) {
        sp_queue_put(&reader->empty, reader->current);
        reader->current = sp_queue_take(&reader->full);
    } else {
        refill(&reader->window, reader->current);
    }
    reader->taken = 0;
}

struct sp_error *sp_perf_reader_next(struct sp_perf_reader *reader,
                                     const struct sp_perf_entry **entry)
{
    while (reader->taken == reader->current->count) {
        if (reader->current->is_last) {
            *entry = NULL;
            return SP_TAKE(reader->current->error);
        }
        advance(reader);
    }
    const struct batch *batch = reader->current;
    if (reader->taken + PREFETCH_DISTANCE < batch->count)
        prefetch(batch->entries[reader->taken + PREFETCH_DISTANCE].raw.bytes);
    *entry = &batch->entries[reader->taken++];
    return NULL;
}

uint64_t sp_perf_reader_first_time(const struct sp_perf_reader *reader)
{
    return reader->first_time_ns;
}

uint64_t sp_perf_reader_bytes_read(const struct sp_perf_reader *reader)
{
    return reader->current->bytes_read;
}

enum sp_perf_ending sp_perf_reader_ending(const struct sp_perf_reader *reader)
{
    return reader->current->ending;
}
