/* The thread that compresses and writes chunks, and the queue in front of it. Adding to the queue
 * never waits: the caller watches the backlog, and holds back. */
#pragma once

#include "formats/spool/encoder.h"
#include "recorder/output/destination.h"

enum {
    /* Beyond this backlog, samples are to be dropped. Beyond twice as much, nothing is added. */
    SP_OUTPUT_BUFFER_BYTES = 64 << 20
};

struct sp_spool_output;

/* The destination is the thread's until it has ended. */
SP_MUST_CHECK struct sp_error *sp_output_create(struct sp_destination *destination,
                                                struct sp_spool_output **output);

/* The chunks that follow belong to this segment. */
SP_MUST_CHECK struct sp_error *sp_output_begin_segment(struct sp_spool_output *output,
                                                       const struct sp_recording *recording);
struct sp_chunk_sink *sp_output_sink(struct sp_spool_output *output);

size_t sp_output_backlog(const struct sp_spool_output *output);
uint64_t sp_output_written(const struct sp_spool_output *output);

/* Readable once the thread has ended: at a failure, or with all written after sp_output_end. */
int sp_output_ended_fd(const struct sp_spool_output *output);
void sp_output_end(struct sp_spool_output *output);

/* Ends the output, waits for the thread, and returns its failure. */
SP_MUST_CHECK struct sp_error *sp_output_destroy(struct sp_spool_output *output);
