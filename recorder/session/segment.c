#include "recorder/session/segment.h"

#include <assert.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/random.h>

#include "formats/base/clock.h"
#include "recorder/session/notice.h"

enum {
    MOST_PRINTED_NOTES = 20
};

/* Once for each kind and subject. */
static struct sp_error *print_note(struct sp_segment_writer *writer,
                                   const struct sp_note_record *note)
{
    size_t printed = writer->printed_notes.keys.count;
    if (printed >= MOST_PRINTED_NOTES)
        return NULL;
    const char *subject = note->subject ? note->subject : "";
    char key[512];
    snprintf(key, sizeof key, "%s %s", note->kind, subject);
    uint32_t number;
    SP_TRY(sp_intern_string(&writer->printed_notes, key, &number));
    if (number == printed)
        sp_rec_notice("%s%s%s", subject, *subject ? ": " : "", note->advice);
    return NULL;
}

struct sp_error *sp_segment_add(struct sp_segment_writer *writer, const struct sp_record *record)
{
    assert(writer->encoder);
    if (record->type == SP_RECORD_NOTE && record->note.severity != SP_SEVERITY_INFO)
        SP_TRY(print_note(writer, &record->note));
    if (record->type == SP_RECORD_GAP && record->gap.reason == SP_GAP_LOST)
        writer->totals.lost_samples += record->gap.samples;
    return sp_encoder_add(writer->encoder, record);
}

struct sp_error *sp_segment_write(struct sp_segment_writer *writer, struct sp_record record)
{
    record.time_ns = writer->time_ns;
    return sp_segment_add(writer, &record);
}

static struct sp_error *take(struct sp_sink *sink, const struct sp_record *record)
{
    return sp_segment_write(SP_CONTAINER_OF(sink, struct sp_segment_writer, sink), *record);
}

static struct sp_error *announce(struct sp_sink *sink, const struct sp_record *record)
{
    struct sp_segment_writer *writer =
        SP_CONTAINER_OF(sink, struct sp_segment_writer, announcing_sink);
    if (record->type == SP_RECORD_NOTE && !writer->quiet)
        SP_TRY(print_note(writer, &record->note));
    return sp_segment_write(writer, *record);
}

void sp_segment_writer_init(struct sp_segment_writer *writer, struct sp_spool_output *output,
                            bool quiet)
{
    *writer = (struct sp_segment_writer){
        .sink.take = take, .announcing_sink.take = announce, .output = output, .quiet = quiet};
}

void sp_segment_writer_free(struct sp_segment_writer *writer)
{
    sp_encoder_destroy(writer->encoder);
    sp_interner_free(&writer->printed_notes);
}

void sp_segment_start_run(struct sp_segment_writer *writer, uint32_t first_segment)
{
    struct sp_recording *recording = &writer->recording;
    *recording = (struct sp_recording){.segment = first_segment, .arch = SP_ARCH_HOST};
    recording->origin_ns = sp_clock_ns(CLOCK_MONOTONIC);
    recording->origin_unix_ns = sp_clock_ns(CLOCK_REALTIME);
    writer->time_ns = recording->origin_ns;
    if (getrandom(recording->id, sizeof recording->id, GRND_NONBLOCK) == sizeof recording->id)
        return;
    /* Early in a boot the kernel has no randomness to give. The ID need only be unique. */
    uint64_t pid = (uint64_t)getpid();
    uint64_t unique[] = {recording->origin_unix_ns, recording->origin_ns ^ (pid << 40)};
    memcpy(recording->id, unique, sizeof recording->id);
}

struct sp_error *sp_segment_begin(struct sp_segment_writer *writer)
{
    assert(!writer->encoder);
    struct sp_recording *recording = &writer->recording;
    if (writer->totals.segments > 0)
        recording->segment++;
    writer->totals.segments++;
    recording->start_ns = writer->time_ns;
    writer->cpu_time_before_segment_ns = writer->cpu_time_ns;
    SP_TRY(sp_output_begin_segment(writer->output, recording));
    return sp_encoder_create(recording, sp_output_sink(writer->output), &writer->encoder);
}

void sp_segment_advance(struct sp_segment_writer *writer, uint64_t time_ns)
{
    writer->time_ns = SP_MAX(writer->time_ns, time_ns);
    sp_encoder_advance(writer->encoder, writer->time_ns);
}

void sp_segment_drop_sample(struct sp_segment_writer *writer)
{
    if (!writer->dropped.samples)
        writer->dropped = (struct sp_gap_record){SP_GAP_LOST, .start_ns = writer->time_ns};
    writer->dropped.samples++;
}

static struct sp_error *write_dropped(struct sp_segment_writer *writer)
{
    struct sp_gap_record gap = writer->dropped;
    if (!gap.samples)
        return NULL;
    writer->totals.dropped_samples += gap.samples;
    writer->dropped.samples = 0;
    return sp_segment_write(writer, (struct sp_record){.type = SP_RECORD_GAP, .gap = gap});
}

struct sp_error *sp_segment_keep_sample(struct sp_segment_writer *writer)
{
    writer->totals.samples++;
    return write_dropped(writer);
}

struct sp_error *sp_segment_write_cpu_time(struct sp_segment_writer *writer, uint64_t total_ns)
{
    writer->cpu_time_ns = SP_MAX(total_ns, writer->cpu_time_before_segment_ns);
    struct sp_record record = {.type = SP_RECORD_CPU_TIME};
    record.cpu_time.total_ns = writer->cpu_time_ns - writer->cpu_time_before_segment_ns;
    return sp_segment_write(writer, record);
}

struct sp_error *sp_segment_flush(struct sp_segment_writer *writer)
{
    SP_TRY(write_dropped(writer));
    sp_encoder_advance(writer->encoder, writer->time_ns);
    return sp_encoder_flush(writer->encoder);
}

struct sp_error *sp_segment_end(struct sp_segment_writer *writer, bool last)
{
    SP_TRY(write_dropped(writer));
    if (!last)
        SP_TRY(sp_segment_write(writer, (struct sp_record){.type = SP_RECORD_ROTATION}));
    SP_TRY(sp_segment_write(writer, (struct sp_record){.type = SP_RECORD_END}));
    SP_TRY(sp_encoder_flush(writer->encoder));
    sp_encoder_destroy(SP_TAKE(writer->encoder));
#ifdef M_TRIM_THRESHOLD
    /* Each segment's buffers land elsewhere in the heap, whose free pages would stay resident. */
    if (!last)
        malloc_trim(0);
#endif
    return NULL;
}
