#include "analyze/source/perf_data/source.h"
#include "formats/base/file.h"

enum {
    LARGEST_JIT_FILE = 1 << 30,
};

struct sp_error *sp_perf_send(struct sp_perf_source *self, struct sp_record record)
{
    record.time_ns = self->now_ns;
    return sp_vector_push(&self->outbox, (struct sp_perf_outgoing){record, -1});
}

struct sp_error *sp_perf_send_file(struct sp_perf_source *self, enum sp_file_role role,
                                   const char *name, int fd)
{
    SP_AUTO_CLOSE int owned = fd;
    struct sp_record record = {.type = SP_RECORD_FILE, .file = {.role = role}};
    SP_TRY_ALLOC(record.file.name = sp_arena_string(&self->outgoing_text, name));
    SP_TRY(sp_perf_send(self, record));
    self->outbox.items[self->outbox.count - 1].fd = SP_TAKE_FD(owned);
    return NULL;
}

struct sp_error *sp_perf_send_note(struct sp_perf_source *self, struct sp_note_record note)
{
    SP_TRY_ALLOC(note.subject = sp_arena_string(&self->outgoing_text, note.subject));
    return sp_perf_send(self, (struct sp_record){.type = SP_RECORD_NOTE, .note = note});
}

/* The piece is empty at the end. */
static struct sp_error *read_piece(struct sp_perf_source *self, struct sp_perf_outgoing *outgoing)
{
    struct sp_file_record *file = &outgoing->record.file;
    uint8_t *room = sp_buffer_room(&self->piece, SP_MAX_FILE_PIECE);
    SP_TRY_ALLOC(room);
    file->offset += file->data.size;
    file->data = (struct sp_bytes){room, 0};
    if (file->offset >= LARGEST_JIT_FILE)
        return NULL;
    return sp_read_at(outgoing->fd, room, SP_MAX_FILE_PIECE, file->offset, &file->data.size,
                      "a JIT map");
}

void sp_perf_clear_outbox(struct sp_perf_source *self)
{
    SP_FOR_EACH (outgoing, &self->outbox)
        sp_close_at_scope_end(&outgoing->fd);
    self->outbox.count = self->sent = 0;
    sp_arena_free(&self->outgoing_text);
}

struct sp_error *sp_perf_take_outgoing(struct sp_perf_source *self, const struct sp_record **record)
{
    for (; self->sent < self->outbox.count; self->sent++) {
        struct sp_perf_outgoing *outgoing = &self->outbox.items[self->sent];
        *record = &outgoing->record;
        if (outgoing->fd < 0) {
            self->sent++;
            return NULL;
        }
        SP_TRY(read_piece(self, outgoing));
        if (outgoing->record.file.data.size)
            return NULL;
    }
    *record = NULL;
    sp_perf_clear_outbox(self);
    return NULL;
}
