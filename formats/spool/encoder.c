#include "formats/spool/encoder.h"

#include "formats/spool/layout.h"
#include "formats/spool/sample_codec.h"

enum {
    FULL_CHUNK_SIZE = 2 << 20
};

/* Records whose times are coded against one another. */
struct sequence {
    struct sp_buffer bytes;
    uint64_t previous_ns, count;
};

struct sp_encoder {
    struct sp_chunk_sink *sink;
    struct sp_sample_codec *samples;
    struct sp_buffer body;                  /* of the record being added */
    struct sp_buffer events[SP_MAX_EVENTS]; /* their fields, repeated in every chunk */

    struct sequence timeline, attachments, state;
    struct sp_buffer literals;
    size_t preamble_size;

    uint32_t next_number;
    uint64_t complete_before_ns, latest_ns;
    uint64_t earlier_samples, open_samples, earlier_state_records;
};

struct sp_error *sp_encoder_create(const struct sp_recording *recording, struct sp_chunk_sink *sink,
                                   struct sp_encoder **encoder)
{
    SP_AUTO(sp_encoder_destroy) struct sp_encoder *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->sink = sink;
    new->latest_ns = recording->start_ns;
    SP_TRY(sp_sample_codec_create(recording->arch, &new->samples));
    *encoder = SP_TAKE(new);
    return NULL;
}

void sp_encoder_destroy(struct sp_encoder *encoder)
{
    if (!encoder)
        return;
    sp_sample_codec_destroy(encoder->samples);
    for (size_t i = 0; i < SP_MAX_EVENTS; i++)
        sp_buffer_free(&encoder->events[i]);
    sp_buffer_free(&encoder->body);
    sp_buffer_free(&encoder->timeline.bytes);
    sp_buffer_free(&encoder->attachments.bytes);
    sp_buffer_free(&encoder->state.bytes);
    sp_buffer_free(&encoder->literals);
    free(encoder);
}

static struct sp_buffer *begin_record(struct sp_encoder *encoder, struct sequence *sequence,
                                      const struct sp_record *record)
{
    encoder->body.size = 0;
    sp_record_put_start(record, &sequence->previous_ns, &encoder->body);
    return &encoder->body;
}

static struct sp_error *end_record(struct sp_encoder *encoder, struct sequence *sequence,
                                   unsigned type)
{
    SP_TRY(sp_buffer_check(&encoder->body));
    sp_buffer_varint(&sequence->bytes, type << 1);
    sp_buffer_varint(&sequence->bytes, encoder->body.size);
    sp_buffer_append(&sequence->bytes, encoder->body.data, encoder->body.size);
    sequence->count++;
    return sp_buffer_check(&sequence->bytes);
}

static struct sp_error *add_plain(struct sp_encoder *encoder, struct sequence *sequence,
                                  const struct sp_record *record)
{
    sp_record_put_fields(record, begin_record(encoder, sequence, record));
    return end_record(encoder, sequence, record->type);
}

/* A timeline chunk opens with what lets it stand without the one before. */
static struct sp_error *add_preamble(struct sp_encoder *encoder)
{
    const struct sp_record now = {.time_ns = encoder->latest_ns};
    struct sp_buffer *body = begin_record(encoder, &encoder->timeline, &now);
    sp_buffer_varint(body, encoder->state.count);
    sp_buffer_varint(body, encoder->state.bytes.size);
    sp_buffer_append(body, encoder->state.bytes.data, encoder->state.bytes.size);
    SP_TRY(end_record(encoder, &encoder->timeline, SP_WIRE_RECAP));
    encoder->state.bytes.size = encoder->state.count = encoder->state.previous_ns = 0;

    for (const struct sp_buffer *event = encoder->events; event < encoder->events + SP_MAX_EVENTS;
         event++) {
        if (!event->size)
            continue;
        sp_buffer_append(begin_record(encoder, &encoder->timeline, &now), event->data, event->size);
        SP_TRY(end_record(encoder, &encoder->timeline, SP_RECORD_EVENT));
    }
    encoder->preamble_size = encoder->timeline.bytes.size;
    return NULL;
}

static struct sp_error *finish_chunk(struct sp_encoder *encoder, enum sp_chunk_kind kind)
{
    struct sequence *sequence =
        kind == SP_CHUNK_TIMELINE ? &encoder->timeline : &encoder->attachments;
    struct sp_chunk *chunk = calloc(1, sizeof *chunk);
    SP_TRY_ALLOC(chunk);
    chunk->header = (struct sp_chunk_header){.number = encoder->next_number++, .kind = kind};
    chunk->sections[SP_SECTION_RECORDS] = sequence->bytes;
    *sequence = (struct sequence){0};
    if (kind == SP_CHUNK_TIMELINE) {
        chunk->header.complete_before_ns = encoder->complete_before_ns;
        chunk->header.earlier_samples = encoder->earlier_samples;
        chunk->header.earlier_state_records = encoder->earlier_state_records;
        chunk->sections[SP_SECTION_LITERALS] = encoder->literals;
        encoder->literals = (struct sp_buffer){0};
        encoder->earlier_samples += encoder->open_samples;
        encoder->earlier_state_records += encoder->state.count;
        encoder->open_samples = 0;
        sp_sample_codec_reset(encoder->samples);
    }
    return encoder->sink->take(encoder->sink, chunk);
}

static struct sp_error *add_sample(struct sp_encoder *encoder, const struct sp_record *record)
{
    SP_TRY(sp_sample_encode(encoder->samples, record->tid, &record->sample,
                            begin_record(encoder, &encoder->timeline, record), &encoder->literals));
    SP_TRY(sp_buffer_check(&encoder->literals));
    encoder->open_samples++;
    return end_record(encoder, &encoder->timeline, SP_RECORD_SAMPLE);
}

static struct sp_error *add_to_timeline(struct sp_encoder *encoder, const struct sp_record *record)
{
    if (!encoder->timeline.count)
        SP_TRY(add_preamble(encoder));
    encoder->latest_ns = SP_MAX(encoder->latest_ns, record->time_ns);
    if (record->type == SP_RECORD_SAMPLE)
        return add_sample(encoder, record);
    if (record->type == SP_RECORD_EVENT) {
        struct sp_buffer *fields = &encoder->events[record->event.id];
        fields->size = 0;
        sp_record_put_fields(record, fields);
        SP_TRY(sp_buffer_check(fields));
    }
    if (sp_record_layout(record->type)->is_state)
        SP_TRY(add_plain(encoder, &encoder->state, record));
    return add_plain(encoder, &encoder->timeline, record);
}

struct sp_error *sp_encoder_add(struct sp_encoder *encoder, const struct sp_record *record)
{
    if (!sp_record_layout(record->type) ||
        (record->type == SP_RECORD_EVENT && record->event.id >= SP_MAX_EVENTS) ||
        (record->type == SP_RECORD_FILE && record->file.data.size > SP_MAX_FILE_PIECE))
        return sp_error_new("a record of type %d is past the spool's limits", record->type);
    if (sp_record_is_attachment(record->type)) {
        SP_TRY(add_plain(encoder, &encoder->attachments, record));
        return encoder->attachments.bytes.size >= SP_MAX_FILE_PIECE
                   ? finish_chunk(encoder, SP_CHUNK_ATTACHMENTS)
                   : NULL;
    }
    SP_TRY(add_to_timeline(encoder, record));
    size_t size = encoder->timeline.bytes.size - encoder->preamble_size + encoder->literals.size;
    return size >= FULL_CHUNK_SIZE ? sp_encoder_flush(encoder) : NULL;
}

void sp_encoder_advance(struct sp_encoder *encoder, uint64_t time_ns)
{
    encoder->complete_before_ns = SP_MAX(encoder->complete_before_ns, time_ns);
}

struct sp_error *sp_encoder_flush(struct sp_encoder *encoder)
{
    if (encoder->attachments.count)
        SP_TRY(finish_chunk(encoder, SP_CHUNK_ATTACHMENTS));
    if (!encoder->timeline.count)
        SP_TRY(add_preamble(encoder));
    encoder->latest_ns = SP_MAX(encoder->latest_ns, encoder->complete_before_ns);
    return finish_chunk(encoder, SP_CHUNK_TIMELINE);
}
