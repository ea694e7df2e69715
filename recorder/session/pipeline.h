/* The way from the backends to the spool. Each record is put in time order, completed from /proc,
 * cut, scrubbed, tracked, shown to capture, and written. Each segment restates the run and all that
 * is alive, so that it can be read alone.
 *
 * The pipeline never waits and keeps no schedule: the session says when to read a round, when to
 * flush and when to rotate. */
#pragma once

#include "recorder/session/backends.h"
#include "recorder/session/segment.h"
#include "recorder/target/launch.h"

struct sp_pipeline;

/* The arguments must outlive it. */
SP_MUST_CHECK struct sp_error *sp_pipeline_create(const struct sp_rec_options *options,
                                                  struct sp_backends *backends,
                                                  struct sp_spool_output *output,
                                                  struct sp_pipeline **pipeline);
void sp_pipeline_destroy(struct sp_pipeline *pipeline);
SP_DEFINE_AUTO(struct sp_pipeline, sp_pipeline_destroy)

/* Starts the run's clock. `command_pid` is 0 without a command. */
SP_MUST_CHECK struct sp_error *sp_pipeline_start_run(struct sp_pipeline *pipeline,
                                                     uint32_t command_pid, uint32_t first_segment);

/* Records can be taken only inside a segment. */
SP_MUST_CHECK struct sp_error *sp_pipeline_begin_segment(struct sp_pipeline *pipeline);

/* After an attach: reads the target's processes from /proc. */
SP_MUST_CHECK struct sp_error *sp_pipeline_add_running_processes(struct sp_pipeline *pipeline);

/* Takes all that happened before `before_ns`, and collects. */
SP_MUST_CHECK struct sp_error *sp_pipeline_round(struct sp_pipeline *pipeline, uint64_t before_ns);

/* Stops the backends and takes the rest. `end` is NULL unless a command has ended. */
SP_MUST_CHECK struct sp_error *sp_pipeline_last_round(struct sp_pipeline *pipeline,
                                                      uint64_t before_ns,
                                                      const struct sp_command_end *end);

/* Takes some of the attachments that are ready, if the output has room. */
SP_MUST_CHECK struct sp_error *sp_pipeline_collect(struct sp_pipeline *pipeline);

/* Hands all that was taken to the output. */
SP_MUST_CHECK struct sp_error *sp_pipeline_flush(struct sp_pipeline *pipeline);

/* Says that the segment is to end. It is not `*ready` while its files are still being saved:
 * collect, and ask again. */
SP_MUST_CHECK struct sp_error *sp_pipeline_prepare_end(struct sp_pipeline *pipeline, bool *ready);
SP_MUST_CHECK struct sp_error *sp_pipeline_end_segment(struct sp_pipeline *pipeline, bool last);

/* The time by which the pipeline wants its next round. */
uint64_t sp_pipeline_due_ns(const struct sp_pipeline *pipeline, uint64_t now_ns);
/* Whether the process was alive at the end of the last round. */
bool sp_pipeline_has_process(const struct sp_pipeline *pipeline, uint32_t pid);
/* The header of the current segment. */
const struct sp_recording *sp_pipeline_recording(const struct sp_pipeline *pipeline);
const struct sp_recording_totals *sp_pipeline_totals(const struct sp_pipeline *pipeline);
