/* The way from the backends to the output. Each record is put in time order, completed from /proc,
 * cut, scrubbed, tracked, shown to capture, and encoded. */
#pragma once

#include "formats/base/interner.h"
#include "recorder/capture/scrub.h"
#include "recorder/output/output.h"
#include "recorder/session/backends.h"
#include "recorder/target/scanner.h"

struct sp_pipeline {
    const struct sp_rec_options *options;
    struct sp_backends *backends;
    struct sp_output *output;

    struct sp_tracker tracker;
    struct sp_survey *survey;
    struct sp_capture *capture;
    struct sp_scrubber *scrubber; /* NULL without --scrub */
    struct sp_encoder *encoder;   /* of the current segment */

    /* Where records can enter: as news, as a repeat of what the tracker has, or as they are. */
    struct sp_sink news, repeats, verbatim;
    struct sp_buffer command; /* the run's */
    uint32_t command_pid;     /* whose first program that is; 0 once it has been seen */

    struct sp_recording recording;
    uint64_t time_ns;      /* no later record is older */
    uint64_t round_end_ns; /* no record of this round is newer */
    uint64_t cpu_time_before_segment_ns, cpu_time_ns;
    uint64_t command_cpu_time_ns; /* as wait4 gave it, once the command has ended */
    struct sp_gap_record dropped; /* samples that the output had no room for, not yet reported */

    uint64_t samples, lost_samples, dropped_samples, segments;
    struct sp_interner printed_notes;
    bool prints_info;
    bool awaits_files; /* the segment is to end, but its files are still being saved */
};

/* Call sp_pipeline_free also after an error. */
SP_MUST_CHECK struct sp_error *sp_pipeline_init(struct sp_pipeline *pipeline,
                                                const struct sp_rec_options *options,
                                                struct sp_backends *backends,
                                                struct sp_output *output);
void sp_pipeline_free(struct sp_pipeline *pipeline);

/* Takes all that happened before `before_ns`. */
SP_MUST_CHECK struct sp_error *sp_pipeline_round(struct sp_pipeline *pipeline, uint64_t before_ns,
                                                 bool last);

/* Takes some of the attachments that are ready, if the output has room. Each round does so too. */
SP_MUST_CHECK struct sp_error *sp_pipeline_collect(struct sp_pipeline *pipeline);

/* Says that the segment is to end, and sets `awaits_files`. */
SP_MUST_CHECK struct sp_error *sp_pipeline_prepare_end(struct sp_pipeline *pipeline);

/* Writes a GAP for the samples that were dropped since the last one, if any. */
SP_MUST_CHECK struct sp_error *sp_pipeline_report_dropped(struct sp_pipeline *pipeline);

/* Writes a record that needs no processing, at the pipeline's time. */
SP_MUST_CHECK struct sp_error *sp_pipeline_write(struct sp_pipeline *pipeline,
                                                 struct sp_record record);
