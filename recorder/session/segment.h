/* What a segment of the spool holds beside the backends' records. Each one restates the run and all
 * that is alive, so that it can be read alone. */
#pragma once

#include "recorder/session/pipeline.h"

/* Starts the run's clock, and describes what is recorded. `command_pid` is 0 without a command. */
SP_MUST_CHECK struct sp_error *sp_run_begin(struct sp_pipeline *pipeline, uint32_t command_pid,
                                            uint32_t first_segment);

/* Each acts at the pipeline's time: the end of the last round. */
SP_MUST_CHECK struct sp_error *sp_segment_begin(struct sp_pipeline *pipeline);
SP_MUST_CHECK struct sp_error *sp_segment_flush(struct sp_pipeline *pipeline);
SP_MUST_CHECK struct sp_error *sp_segment_end(struct sp_pipeline *pipeline, bool last);
