/* Writes a run as one segment after another. It keeps the run's clock, encodes the records, prints
 * the notes among them, and counts the samples that were written and lost. */
#pragma once

#include "formats/base/interner.h"
#include "recorder/output/output.h"

struct sp_recording_totals {
    uint64_t segments, samples;
    uint64_t lost_samples;
    uint64_t dropped_samples; /* those of the lost that the output had no room for */
};

/* Others may read the fields down to `totals`, and pass records to `sink`. */
struct sp_segment_writer {
    struct sp_recording recording;  /* of the current segment */
    uint64_t time_ns;               /* no later record is older */
    struct sp_sink sink;            /* does what sp_segment_write does */
    struct sp_sink announcing_sink; /* also prints notes that are no warnings, unless quiet */
    struct sp_recording_totals totals;

    struct sp_spool_output *output;
    struct sp_encoder *encoder; /* NULL between segments */
    uint64_t cpu_time_ns, cpu_time_before_segment_ns;
    struct sp_gap_record dropped; /* not yet written */
    struct sp_interner printed_notes;
    bool quiet;
};

void sp_segment_writer_init(struct sp_segment_writer *writer, struct sp_spool_output *output,
                            bool quiet);
void sp_segment_writer_free(struct sp_segment_writer *writer);

/* Starts the run's clock, and gives the run its ID. */
void sp_segment_start_run(struct sp_segment_writer *writer, uint32_t first_segment);

/* Each acts at the writer's time. A flush hands all that was written to the output. */
SP_MUST_CHECK struct sp_error *sp_segment_begin(struct sp_segment_writer *writer);
SP_MUST_CHECK struct sp_error *sp_segment_flush(struct sp_segment_writer *writer);
SP_MUST_CHECK struct sp_error *sp_segment_end(struct sp_segment_writer *writer, bool last);

/* Moves the writer's time forward, never back. */
void sp_segment_advance(struct sp_segment_writer *writer, uint64_t time_ns);

/* Writes a record with its own time. */
SP_MUST_CHECK struct sp_error *sp_segment_add(struct sp_segment_writer *writer,
                                              const struct sp_record *record);
/* Writes a record with the writer's time. */
SP_MUST_CHECK struct sp_error *sp_segment_write(struct sp_segment_writer *writer,
                                                struct sp_record record);

/* Counts a sample that the output has no room for. Samples in a row become one GAP. */
void sp_segment_drop_sample(struct sp_segment_writer *writer);
/* Counts a sample that is about to be written, which ends such a GAP. */
SP_MUST_CHECK struct sp_error *sp_segment_keep_sample(struct sp_segment_writer *writer);

/* Writes the segment's share of the targets' CPU time since the start of the run. */
SP_MUST_CHECK struct sp_error *sp_segment_write_cpu_time(struct sp_segment_writer *writer,
                                                         uint64_t total_ns);
