/* A profile that is text. Its reader pushes records, and a source is pulled, so they wait in a
 * queue that holds those of one piece of the file. */
#include <inttypes.h>

#include "analyze/source/source.h"
#include "formats/base/file.h"
#include "formats/base/interner.h"
#include "formats/spool/layout.h"

enum {
    PIECE_SIZE = 1 << 16,
};

struct text_source {
    struct sp_source source;
    struct sp_text_reader *reader; /* NULL once it has finished */
    struct sp_sink sink;
    struct sp_buffer queue;
    struct sp_cursor unread; /* of the queue */
    struct sp_record record;
    uint8_t piece[PIECE_SIZE];
};

/* Text has no times, so none is kept. */
static struct sp_error *enqueue(struct sp_sink *sink, const struct sp_record *record)
{
    struct sp_buffer *queue = &SP_CONTAINER_OF(sink, struct text_source, sink)->queue;
    sp_buffer_varint(queue, record->type);
    sp_buffer_varint(queue, record->pid);
    sp_buffer_varint(queue, record->tid);
    sp_record_put_fields(record, queue);
    return sp_buffer_check(queue);
}

static struct sp_error *finish(struct text_source *self)
{
    SP_AUTO(sp_text_reader_destroy) struct sp_text_reader *reader = SP_TAKE(self->reader);
    SP_TRY(sp_text_reader_finish(reader));
    const struct sp_record run = {.type = SP_RECORD_RUN,
                                  .run = {.command = reader->command, .backend = reader->backend}};
    SP_TRY(enqueue(&self->sink, &run));
    return enqueue(&self->sink, &(struct sp_record){.type = SP_RECORD_END});
}

static struct sp_error *read_piece(struct text_source *self, uint64_t offset, size_t *size)
{
    const struct sp_source *source = &self->source;
    size_t wanted = SP_MIN(PIECE_SIZE, source->size - offset);
    return sp_read_at(source->fd, self->piece, wanted, offset, size, source->name);
}

static struct sp_error *refill(struct text_source *self)
{
    struct sp_source *source = &self->source;
    size_t size;
    SP_TRY(read_piece(self, source->bytes_read, &size));
    source->bytes_read += size;
    source->position = source->bytes_read;
    self->queue.size = 0;
    struct sp_error *error;
    if (size)
        error = sp_text_reader_feed(self->reader, (struct sp_bytes){self->piece, size});
    else
        error = finish(self);
    self->unread = sp_cursor_over(self->queue.data, self->queue.size);
    return sp_error_context(error, "%s", source->name);
}

static struct sp_error *next(struct sp_source *source, const struct sp_record **record)
{
    struct text_source *self = SP_CONTAINER_OF(source, struct text_source, source);
    *record = NULL;
    while (!sp_cursor_left(&self->unread)) {
        if (!self->reader)
            return NULL;
        SP_TRY(refill(self));
    }
    self->record.type = (enum sp_record_type)sp_cursor_varint(&self->unread);
    self->record.pid = (uint32_t)sp_cursor_varint(&self->unread);
    self->record.tid = (uint32_t)sp_cursor_varint(&self->unread);
    sp_record_take_fields(&self->unread, &self->record);
    *record = &self->record;
    return NULL;
}

static void destroy(struct sp_source *source)
{
    struct text_source *self = SP_CONTAINER_OF(source, struct text_source, source);
    sp_text_reader_destroy(self->reader);
    sp_buffer_free(&self->queue);
    free(self);
}

/* The ID comes from the content, so that a file which is given twice counts once. */
static struct sp_error *identify(struct text_source *self)
{
    uint64_t parts[2] = {0};
    for (uint64_t offset = 0; offset < self->source.size; offset += PIECE_SIZE) {
        size_t size;
        SP_TRY(read_piece(self, offset, &size));
        parts[1] = sp_hash(self->piece, size);
        parts[0] = sp_hash(parts, sizeof parts);
    }
    parts[1] = self->source.size;
    memcpy(self->source.recording.id, parts, SP_RECORDING_ID_SIZE);
    return NULL;
}

struct sp_error *sp_text_source_create(const struct sp_source *base, struct sp_source **source)
{
    static const struct sp_source_operations operations = {.next = next, .destroy = destroy};
    if (base->size > SP_LARGEST_TEXT)
        return sp_error_bad_data("%s is larger than the limit of %" PRIu64 " GiB for text",
                                 base->name, SP_LARGEST_TEXT >> 30);
    SP_AUTO_FREE struct text_source *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->source = *base;
    new->source.operations = &operations;
    new->source.is_known_to_be_whole = true;
    new->sink.take = enqueue;
    SP_TRY(identify(new));
    SP_TRY(sp_text_reader_create(base->text_format, &new->sink, &new->reader));
    *source = &SP_TAKE(new)->source;
    return NULL;
}
