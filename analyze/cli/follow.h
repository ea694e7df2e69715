/* --follow: waits for the recording, puts a database in place for it, and keeps that up. */
#pragma once

#include "analyze/cli/analysis_options.h"
#include "analyze/cli/outputs.h"

/* `files` has one input, and a database. This opens the outputs, and leaves them in their last
 * transaction, for sp_outputs_publish_live. The signals that stop it stay blocked. */
SP_MUST_CHECK struct sp_error *sp_cli_follow(const struct sp_analysis_options *options,
                                             const struct sp_output_request *files,
                                             struct sp_outputs *outputs,
                                             struct sp_ingest_result *result);
