/* One recording while its records are read, in order: its tasks, and what is open in them. Nothing
 * here looks at a stack, so it is quick, and runs ahead of the threads that unwind. */
#pragma once

#include "analyze/ingest/named_frame_table.h"
#include "analyze/ingest/python_code_table.h"
#include "analyze/ingest/writer.h"

struct sp_run;

/* What the runs of one analysis share. */
struct sp_run_context {
    struct sp_store *store;
    struct sp_batch_queue *queue;
    struct sp_tallies *tallies;
    struct sp_task_context tasks;
    struct sp_last_ids last_ids;
    struct sp_python_code_table *python_codes;
    struct sp_named_frame_table *named_frames;
    bool keeps_interpreter;
    bool separates_inputs; /* no run is taken up again */
};

/* Starts a run, or takes up the one of this recording that the database has. */
SP_MUST_CHECK struct sp_error *sp_run_create(struct sp_run_context *context,
                                             const struct sp_recording *recording,
                                             const char *source_name, struct sp_run **run);
void sp_run_destroy(struct sp_run *run);

const struct sp_run_row *sp_run_row_of(const struct sp_run *run);

/* The segment must be one that the run lacks. */
SP_MUST_CHECK struct sp_error *sp_run_begin_segment(struct sp_run *run,
                                                    const struct sp_recording *recording);
SP_MUST_CHECK struct sp_error *sp_run_take(struct sp_run *run, const struct sp_record *record);
/* More has come of a perf map or jitdump. */
void sp_run_reload_jit(struct sp_run *run, const char *file_name);
/* Counts what is open up to the last record. `malformed_samples` are those that did not decode. */
SP_MUST_CHECK struct sp_error *sp_run_end_segment(struct sp_run *run, uint64_t position,
                                                  uint64_t malformed_samples);

/* Whether the segment has had its END, and whether it said that another follows. */
bool sp_run_segment_is_whole(const struct sp_run *run);
bool sp_run_goes_on(const struct sp_run *run);

/* Writes the rows that describe the run as it stands. `position` is that of a segment that is being
 * read. */
SP_MUST_CHECK struct sp_error *sp_run_write_state(struct sp_run *run, uint64_t position);
