#include "formats/spool/reader.h"

#include <assert.h>
#include <inttypes.h>

#include "formats/spool/layout.h"
#include "formats/spool/read_ahead.h"
#include "formats/spool/sample_codec.h"

/* Records whose times are coded against one another. */
struct record_stream {
    struct sp_cursor bytes;
    uint64_t previous_ns;
};

struct sp_spool_reader {
    struct sp_spool_reading reading;
    struct sp_chunk_index index;
    struct sp_read_ahead *ahead;
    struct sp_sample_codec *samples;
    size_t first_new_place, next_place;
    uint32_t next_number;

    struct sp_chunk_place place;
    bool is_in_chunk;
    struct sp_chunk *chunk; /* NULL once it is taken */
    struct record_stream records, recap;
    struct sp_cursor literals;
    uint64_t recap_records_seen;
    struct sp_record record;

    /* What has been yielded, to hold against the counts in the next chunk after a loss. */
    uint64_t sample_count, state_count, latest_ns, lost_until_ns;
    bool timeline_lost, attachments_lost, ended, finished;
};

struct sp_error *sp_spool_reader_create(int fd, const char *name, struct sp_spool_reading reading,
                                        struct sp_spool_reader **reader)
{
    SP_AUTO(sp_spool_reader_destroy) struct sp_spool_reader *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->reading = reading;
    new->index = (struct sp_chunk_index){.fd = fd, .name = name};
    SP_FOR_EACH (place, &reading.passed) {
        SP_TRY(sp_vector_push(&new->index.places, *place));
        new->next_place++;
        new->next_number = place->header.number + 1;
    }
    SP_TRY(sp_chunk_index_build(&new->index));
    if (!reading.skips_stacks)
        SP_TRY(sp_sample_codec_create(new->index.recording.arch, &new->samples));
    SP_TRY(sp_read_ahead_create(&new->index, new->next_place, reading.reads_ahead, &new->ahead));
    new->latest_ns = new->index.recording.start_ns;
    *reader = SP_TAKE(new);
    return NULL;
}

void sp_spool_reader_destroy(struct sp_spool_reader *reader)
{
    if (!reader)
        return;
    sp_read_ahead_destroy(reader->ahead);
    sp_chunk_destroy(reader->chunk);
    sp_sample_codec_destroy(reader->samples);
    sp_vector_free(&reader->index.places);
    free(reader);
}

const struct sp_recording *sp_spool_reader_recording(const struct sp_spool_reader *reader)
{
    return &reader->index.recording;
}

struct sp_chunk_places sp_spool_reader_chunks(const struct sp_spool_reader *reader)
{
    return (struct sp_chunk_places){reader->index.places.items, reader->index.places.count};
}

const struct sp_chunk_place *sp_spool_reader_position(const struct sp_spool_reader *reader)
{
    return reader->place.payload_offset ? &reader->place : NULL;
}

bool sp_spool_reader_has_chunk(const struct sp_spool_reader *reader)
{
    return reader->chunk != NULL;
}

struct sp_chunk *sp_spool_reader_take_chunk(struct sp_spool_reader *reader)
{
    return SP_TAKE(reader->chunk);
}

void sp_spool_reader_give_back(struct sp_spool_reader *reader, struct sp_chunk *chunk)
{
    sp_read_ahead_give_back(reader->ahead, chunk);
}

struct sp_error *sp_spool_reader_grow(struct sp_spool_reader *reader, bool is_last)
{
    assert(!reader->is_in_chunk);
    sp_read_ahead_destroy(SP_TAKE(reader->ahead));
    reader->reading.is_growing = !is_last;
    reader->first_new_place = reader->index.places.count;
    SP_TRY(sp_chunk_index_extend(&reader->index));
    return sp_read_ahead_create(&reader->index, reader->next_place, reader->reading.reads_ahead,
                                &reader->ahead);
}

static struct record_stream sequence_of(const struct sp_chunk *chunk)
{
    const struct sp_buffer *records = &chunk->sections[SP_SECTION_RECORDS];
    return (struct record_stream){.bytes = sp_cursor_over(records->data, records->size)};
}

struct sp_error *sp_spool_reader_find_end(const struct sp_spool_reader *reader, bool *has_end)
{
    const struct sp_chunk_place *last = NULL;
    SP_FOR_EACH (place, &reader->index.places) {
        if (place->header.kind == SP_CHUNK_TIMELINE)
            last = place;
    }
    *has_end = false;
    SP_AUTO(sp_chunk_destroy) struct sp_chunk *chunk = NULL;
    if (last)
        SP_TRY(sp_chunk_index_load(&reader->index, last, &chunk));
    if (!chunk)
        return NULL;
    struct sp_cursor records = sequence_of(chunk).bytes;
    while (sp_cursor_left(&records) && !*has_end) {
        uint64_t type = sp_cursor_varint(&records) >> 1;
        sp_cursor_slice(&records, sp_cursor_varint(&records));
        *has_end = type == SP_RECORD_END && !records.failed;
    }
    return NULL;
}

/* Reads one record into `reader->record`, and says whether it is of a known type and whole. A
 * malformed one fails the sequence. */
static struct sp_error *take_record(struct sp_spool_reader *reader, struct record_stream *sequence,
                                    bool *known)
{
    struct sp_record *record = &reader->record;
    uint64_t tag = sp_cursor_varint(&sequence->bytes), type = tag >> 1;
    struct sp_cursor body = sp_cursor_slice(&sequence->bytes, sp_cursor_varint(&sequence->bytes));
    sp_record_take_start(&body, &sequence->previous_ns, record);
    *known = !body.failed && sp_record_layout(type);
    if (*known) {
        record->type = (enum sp_record_type)type;
        if (type == SP_RECORD_SAMPLE && reader->reading.skips_stacks)
            sp_sample_decode_head(&body, &record->sample);
        else if (type == SP_RECORD_SAMPLE)
            SP_TRY(sp_sample_decode(reader->samples, &body, &reader->literals, &record->sample));
        else
            sp_record_take_fields(&body, record);
        SP_TRY(sp_error_context(sp_record_check_limits(record), "%s", reader->index.name));
    } else if (tag & 1 && !body.failed) {
        return sp_error_new("%s has a must-understand record of type %" PRIu64
                            ", which this program does not know; use a newer sp-analyze",
                            reader->index.name, type);
    }
    if (body.failed) {
        sp_cursor_fail(&sequence->bytes);
        *known = false;
    }
    return NULL;
}

struct sp_error *sp_spool_reader_attachments(struct sp_spool_reader *reader, bool only_new,
                                             struct sp_sink *sink)
{
    for (size_t i = only_new ? reader->first_new_place : 0; i < reader->index.places.count; i++) {
        const struct sp_chunk_place *place = &reader->index.places.items[i];
        if (place->header.kind != SP_CHUNK_ATTACHMENTS)
            continue;
        SP_AUTO(sp_chunk_destroy) struct sp_chunk *chunk = NULL;
        SP_TRY(sp_chunk_index_load(&reader->index, place, &chunk));
        struct record_stream records = chunk ? sequence_of(chunk) : (struct record_stream){0};
        for (bool known; sp_cursor_left(&records.bytes);) {
            reader->literals = sp_cursor_over(NULL, 0);
            SP_TRY(take_record(reader, &records, &known));
            if (known && sp_record_is_attachment(reader->record.type))
                SP_TRY(sink->take(sink, &reader->record));
        }
        reader->attachments_lost |= !chunk || records.bytes.failed;
    }
    return NULL;
}

static const struct sp_record *damage_until(struct sp_spool_reader *reader, uint64_t end_ns)
{
    reader->record = (struct sp_record){
        .type = SP_RECORD_GAP,
        .time_ns = SP_MAX(end_ns, reader->latest_ns),
        .gap = {.reason = SP_GAP_DAMAGED, .start_ns = reader->latest_ns},
    };
    reader->timeline_lost = false;
    return &reader->record;
}

/* After a loss: says what is gone, and prepares to replay what the new chunk's recap restores. */
static const struct sp_record *recover(struct sp_spool_reader *reader)
{
    const struct sp_chunk_header *header = &reader->place.header;
    struct sp_cursor first = reader->records.bytes;
    bool has_recap = sp_cursor_varint(&first) >> 1 == SP_WIRE_RECAP;
    struct sp_cursor body = sp_cursor_slice(&first, sp_cursor_varint(&first));
    uint64_t end_ns = 0;
    sp_record_take_start(&body, &end_ns, &reader->record);
    uint64_t restored = has_recap ? sp_cursor_varint(&body) : 0;
    struct sp_cursor recap = sp_cursor_slice(&body, has_recap ? sp_cursor_varint(&body) : 0);

    damage_until(reader, end_ns);
    if (header->earlier_samples > reader->sample_count)
        reader->record.gap.samples = header->earlier_samples - reader->sample_count;
    uint64_t missing = header->earlier_state_records - reader->state_count;
    if (missing > restored || body.failed)
        reader->record.gap.flags = SP_GAP_STATE_LOST;
    reader->recap = (struct record_stream){.bytes = recap};
    reader->recap_records_seen = missing < restored ? restored - missing : 0;
    return &reader->record;
}

/* Moves to the next timeline chunk that loads, if there is one. */
static struct sp_error *open_next_chunk(struct sp_spool_reader *reader)
{
    if (reader->is_in_chunk && !reader->records.bytes.failed)
        reader->latest_ns = SP_MAX(reader->latest_ns, reader->place.header.complete_before_ns);
    reader->timeline_lost |= reader->records.bytes.failed;
    reader->records = reader->recap = (struct record_stream){0};
    sp_spool_reader_give_back(reader, SP_TAKE(reader->chunk));
    if (reader->is_in_chunk)
        reader->lost_until_ns = 0;
    while (!reader->chunk && reader->next_place < reader->index.places.count) {
        const struct sp_chunk_place *place = &reader->index.places.items[reader->next_place++];
        reader->timeline_lost |= place->header.number != reader->next_number;
        reader->next_number = place->header.number + 1;
        if (place->header.kind != SP_CHUNK_TIMELINE)
            continue;
        SP_TRY(sp_read_ahead_load(reader->ahead, place, &reader->chunk));
        reader->timeline_lost |= !reader->chunk;
        reader->place = *place;
        reader->lost_until_ns = place->header.complete_before_ns;
    }
    reader->is_in_chunk = reader->chunk != NULL;
    if (reader->chunk) {
        const struct sp_buffer *literals = &reader->chunk->sections[SP_SECTION_LITERALS];
        reader->records = sequence_of(reader->chunk);
        reader->literals = sp_cursor_over(literals->data, literals->size);
        if (reader->samples)
            sp_sample_codec_reset(reader->samples);
    }
    return NULL;
}

/* What is left to say after the last chunk, one record a call. */
static const struct sp_record *closing_record(struct sp_spool_reader *reader)
{
    if (reader->reading.is_growing)
        return NULL;
    if (reader->timeline_lost || reader->attachments_lost) {
        reader->attachments_lost = false;
        return damage_until(reader, reader->timeline_lost ? reader->lost_until_ns : 0);
    }
    if (reader->finished || !reader->ended || !reader->index.trailing_size)
        return NULL;
    reader->finished = true;
    reader->record = (struct sp_record){
        .type = SP_RECORD_NOTE,
        .time_ns = reader->latest_ns,
        .note = {SP_SEVERITY_WARNING, "trailing_bytes", "",
                 "Bytes after the spool's end were not read. If spools were joined into one "
                 "file, give them as separate inputs instead.",
                 0},
    };
    return &reader->record;
}

static struct sp_error *next_in_chunk(struct sp_spool_reader *reader, bool *found)
{
    *found = false;
    while (!*found && sp_cursor_left(&reader->recap.bytes)) {
        SP_TRY(take_record(reader, &reader->recap, found));
        *found = *found && sp_record_layout(reader->record.type)->is_state;
        if (reader->recap_records_seen) {
            reader->recap_records_seen--;
            *found = false;
        }
    }
    while (!*found && sp_cursor_left(&reader->records.bytes)) {
        SP_TRY(take_record(reader, &reader->records, found));
        *found = *found && !sp_record_is_attachment(reader->record.type);
        if (*found) {
            reader->sample_count += reader->record.type == SP_RECORD_SAMPLE;
            reader->state_count += sp_record_layout(reader->record.type)->is_state;
            reader->ended |= reader->record.type == SP_RECORD_END;
            reader->latest_ns = SP_MAX(reader->latest_ns, reader->record.time_ns);
        }
    }
    return NULL;
}

struct sp_error *sp_spool_reader_next(struct sp_spool_reader *reader,
                                      const struct sp_record **record)
{
    for (*record = NULL; !*record;) {
        bool found;
        SP_TRY(next_in_chunk(reader, &found));
        if (found) {
            *record = &reader->record;
            break;
        }
        SP_TRY(open_next_chunk(reader));
        if (!reader->chunk) {
            *record = closing_record(reader);
            break;
        }
        if (reader->timeline_lost)
            *record = recover(reader);
        reader->sample_count = reader->chunk->header.earlier_samples;
        reader->state_count = reader->chunk->header.earlier_state_records;
    }
    return NULL;
}
