#include "recorder/capture/outbox.h"

#include <assert.h>

#include "formats/base/clock.h"

enum {
    FULL_BYTES = 8 << 20
};

struct sp_queued_record {
    struct sp_queued_record *next;
    size_t size;
    struct sp_record record;
    char contents[]; /* the record's name, then its data */
};

static const char **name_in(struct sp_record *record)
{
    if (record->type == SP_RECORD_FILE)
        return &record->file.name;
    assert(record->type == SP_RECORD_NOTE);
    return &record->note.subject;
}

struct sp_error *sp_outbox_add(struct sp_outbox *outbox, struct sp_record record)
{
    size_t name_size = strlen(*name_in(&record)) + 1;
    size_t data_size = record.type == SP_RECORD_FILE ? record.file.data.size : 0;
    size_t size = sizeof(struct sp_queued_record) + name_size + data_size;
    struct sp_queued_record *queued = malloc(size);
    SP_TRY_ALLOC(queued);
    *name_in(&record) = memcpy(queued->contents, *name_in(&record), name_size);
    if (data_size)
        record.file.data.data =
            memcpy(queued->contents + name_size, record.file.data.data, data_size);
    queued->next = NULL;
    queued->size = size;
    queued->record = record;

    pthread_mutex_lock(&outbox->lock);
    *(outbox->first ? &outbox->last->next : &outbox->first) = queued;
    outbox->last = queued;
    outbox->bytes += size;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    return NULL;
}

struct sp_error *sp_outbox_note(struct sp_outbox *outbox, enum sp_severity severity,
                                const char *kind, const char *subject, const char *advice)
{
    struct sp_note_record note = {
        .severity = severity, .kind = kind, .subject = subject, .advice = advice};
    return sp_outbox_add(outbox, (struct sp_record){.type = SP_RECORD_NOTE, .note = note});
}

struct sp_error *sp_outbox_add_piece(struct sp_outbox *outbox, struct sp_file_record piece)
{
    pthread_mutex_lock(&outbox->lock);
    while (outbox->bytes >= FULL_BYTES && !outbox->closed)
        pthread_cond_wait(&outbox->changed, &outbox->lock);
    pthread_mutex_unlock(&outbox->lock);
    if (outbox->closed)
        return sp_error_new("the recording has ended");
    return sp_outbox_add(outbox, (struct sp_record){.type = SP_RECORD_FILE, .file = piece});
}

void sp_outbox_close_job(struct sp_outbox *outbox, struct sp_error *error)
{
    pthread_mutex_lock(&outbox->lock);
    outbox->open_jobs--;
    outbox->error = sp_error_first(outbox->error, error);
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
}

static struct sp_error *dequeue(struct sp_outbox *outbox, bool wait,
                                struct sp_queued_record **queued)
{
    pthread_mutex_lock(&outbox->lock);
    while (wait && !outbox->first && outbox->open_jobs && !outbox->closed)
        pthread_cond_wait(&outbox->changed, &outbox->lock);
    *queued = outbox->first;
    if (*queued) {
        outbox->first = (*queued)->next;
        outbox->bytes -= (*queued)->size;
        pthread_cond_broadcast(&outbox->changed);
    }
    struct sp_error *error = SP_TAKE(outbox->error);
    pthread_mutex_unlock(&outbox->lock);
    return error;
}

struct sp_error *sp_outbox_deliver(struct sp_outbox *outbox, size_t most_bytes, bool to_the_end,
                                   struct sp_sink *sink)
{
    for (size_t delivered = 0; delivered < most_bytes;) {
        SP_AUTO_FREE struct sp_queued_record *queued = NULL;
        SP_TRY(dequeue(outbox, to_the_end, &queued));
        if (!queued)
            break;
        if (queued->record.type == SP_RECORD_NOTE)
            queued->record.time_ns = sp_clock_ns(CLOCK_MONOTONIC);
        SP_TRY(sink->take(sink, &queued->record));
        delivered += queued->size;
    }
    return NULL;
}

void sp_outbox_close(struct sp_outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    outbox->closed = true;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
}

void sp_outbox_free(struct sp_outbox *outbox)
{
    while (outbox->first) {
        struct sp_queued_record *queued = outbox->first;
        outbox->first = queued->next;
        free(queued);
    }
    sp_error_destroy(outbox->error);
}
