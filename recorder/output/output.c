#include "recorder/output/output.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "formats/base/clock.h"

enum {
    BEHIND_BYTES = 4 << 20,
    SMALLEST_TIMED_SIZE = 64 << 10,
};

struct item {
    struct item *next;
    struct sp_chunk *chunk; /* NULL for the start of a segment */
    struct sp_recording recording;
};

struct sp_spool_output {
    struct sp_chunk_sink sink;
    pthread_t thread;
    int ended_fd;
    atomic_size_t backlog;
    atomic_uint_fast64_t written;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct item *first, **last;
    bool is_ending;

    /* The thread's own. */
    struct sp_destination *destination;
    struct sp_recording recording;
    struct sp_buffer sealed;
    uint64_t compress_ns_per_kib, write_ns_per_kib;
    struct sp_error *error;
};

static size_t size_of(const struct sp_chunk *chunk)
{
    size_t size = sizeof(struct item) + sizeof *chunk;
    for (size_t section = 0; chunk && section < SP_SECTION_COUNT; section++)
        size += chunk->sections[section].size;
    return size;
}

static void destroy_item(struct sp_spool_output *output, struct item *item)
{
    output->backlog -= size_of(item->chunk);
    if (item->chunk)
        sp_chunk_destroy(item->chunk);
    free(item);
}

static struct sp_error *enqueue(struct sp_spool_output *output, struct item contents)
{
    struct item *item = malloc(sizeof *item);
    if (!item && contents.chunk)
        sp_chunk_destroy(contents.chunk);
    SP_TRY_ALLOC(item);
    *item = contents;
    output->backlog += size_of(item->chunk);
    pthread_mutex_lock(&output->lock);
    *output->last = item;
    output->last = &item->next;
    pthread_mutex_unlock(&output->lock);
    pthread_cond_signal(&output->changed);
    return NULL;
}

/* NULL once the output is ending and the queue is empty. */
static struct item *dequeue(struct sp_spool_output *output)
{
    pthread_mutex_lock(&output->lock);
    while (!output->first && !output->is_ending)
        pthread_cond_wait(&output->changed, &output->lock);
    struct item *item = output->first;
    if (item && !(output->first = item->next))
        output->last = &output->first;
    pthread_mutex_unlock(&output->lock);
    return item;
}

static struct sp_error *write_bytes(struct sp_spool_output *output, const void *data, size_t size)
{
    SP_TRY(sp_destination_write(output->destination, data, size));
    output->written += size;
    return NULL;
}

static struct sp_error *write_header(struct sp_spool_output *output,
                                     const struct sp_recording *recording)
{
    uint8_t header[SP_SPOOL_HEADER_SIZE];
    output->recording = *recording;
    sp_spool_header_encode(recording, header);
    SP_TRY(sp_destination_begin(output->destination, recording->segment));
    return write_bytes(output, header, sizeof header);
}

static void time_step(uint64_t *ns_per_kib, uint64_t elapsed_ns, size_t size)
{
    if (size >= SMALLEST_TIMED_SIZE)
        *ns_per_kib = (*ns_per_kib + elapsed_ns / (size >> 10)) / 2;
}

static struct sp_error *write_chunk(struct sp_spool_output *output, const struct sp_chunk *chunk)
{
    /* When we are behind, compression goes, unless it is the disk or pipe that is slow. */
    bool compress =
        output->backlog < BEHIND_BYTES || output->write_ns_per_kib > output->compress_ns_per_kib;
    uint64_t start_ns = sp_clock_ns(CLOCK_MONOTONIC);
    output->sealed.size = 0;
    SP_TRY(sp_chunk_seal(chunk, &output->recording, compress, &output->sealed));
    uint64_t sealed_ns = sp_clock_ns(CLOCK_MONOTONIC);
    SP_TRY(write_bytes(output, output->sealed.data, output->sealed.size));
    if (compress)
        time_step(&output->compress_ns_per_kib, sealed_ns - start_ns, size_of(chunk));
    time_step(&output->write_ns_per_kib, sp_clock_ns(CLOCK_MONOTONIC) - sealed_ns,
              output->sealed.size);
    return NULL;
}

static void *run_thread(void *argument)
{
    struct sp_spool_output *output = argument;
    for (struct item *item; !output->error && (item = dequeue(output));) {
        output->error =
            item->chunk ? write_chunk(output, item->chunk) : write_header(output, &item->recording);
        destroy_item(output, item);
    }
    output->error = sp_error_first(output->error, sp_destination_close(output->destination));
    eventfd_write(output->ended_fd, 1);
    return NULL;
}

static struct sp_error *take_chunk(struct sp_chunk_sink *sink, struct sp_chunk *chunk)
{
    return enqueue(SP_CONTAINER_OF(sink, struct sp_spool_output, sink),
                   (struct item){.chunk = chunk});
}

struct sp_error *sp_output_create(struct sp_destination *destination,
                                  struct sp_spool_output **created)
{
    SP_AUTO_CLOSE int ended_fd = eventfd(0, EFD_CLOEXEC);
    if (ended_fd < 0)
        return sp_error_os(errno, "eventfd");
    SP_AUTO_FREE struct sp_spool_output *output = malloc(sizeof *output);
    SP_TRY_ALLOC(output);
    *output = (struct sp_spool_output){.sink.take = take_chunk,
                                       .ended_fd = ended_fd,
                                       .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .changed = PTHREAD_COND_INITIALIZER,
                                       .last = &output->first,
                                       .destination = destination};
    int errnum = pthread_create(&output->thread, NULL, run_thread, output);
    if (errnum)
        return sp_error_os(errnum, "cannot start the thread that writes the spool");
    ended_fd = -1;
    *created = SP_TAKE(output);
    return NULL;
}

struct sp_error *sp_output_begin_segment(struct sp_spool_output *output,
                                         const struct sp_recording *recording)
{
    return enqueue(output, (struct item){.recording = *recording});
}

struct sp_chunk_sink *sp_output_sink(struct sp_spool_output *output)
{
    return &output->sink;
}

size_t sp_output_backlog(const struct sp_spool_output *output)
{
    return output->backlog;
}

uint64_t sp_output_written(const struct sp_spool_output *output)
{
    return output->written;
}

int sp_output_ended_fd(const struct sp_spool_output *output)
{
    return output->ended_fd;
}

void sp_output_end(struct sp_spool_output *output)
{
    pthread_mutex_lock(&output->lock);
    output->is_ending = true;
    pthread_mutex_unlock(&output->lock);
    pthread_cond_signal(&output->changed);
}

struct sp_error *sp_output_destroy(struct sp_spool_output *output)
{
    if (!output)
        return NULL;
    sp_output_end(output);
    pthread_join(output->thread, NULL);
    for (struct item *item; (item = dequeue(output));)
        destroy_item(output, item);
    struct sp_error *error = output->error;
    sp_buffer_free(&output->sealed);
    close(output->ended_fd);
    free(output);
    return error;
}
