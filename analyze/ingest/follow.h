/* Keeps a database up with a recording that is still being made.
 *
 * Whatever arrives is read, and committed at a checkpoint. A binary, a JIT map or a kernel symbol
 * can arrive after the samples that needed it. The segment is then taken out again and read anew,
 * in one transaction, so its last rows are always those of a whole analysis. The same takes up the
 * work after a kill. */
#pragma once

#include "analyze/ingest/inputs.h"
#include "analyze/source/live_input.h"

/* `input` is at its first file. Returns when the recording has ended or the user has asked to stop,
 * in a transaction with the last rows, which the caller commits. An error leaves the last
 * checkpoint. */
SP_MUST_CHECK struct sp_error *sp_follow(const struct sp_ingest_options *options,
                                         struct sp_live_input *input,
                                         struct sp_connection *connection,
                                         struct sp_ingest_result *result);
