/* The rows of a run's processes and threads: read back if the run is being extended, and written
 * whenever they have changed. */
#pragma once

#include "analyze/ingest/writer.h"

/* Reads a stored run's tasks into `tasks`. Most have ended, and are read only if one is needed.
 * Zeroed, it is a run that has none. */
struct sp_stored_tasks {
    struct sp_tasks *tasks;
    struct sp_store *store;
    const struct sp_run_writer *writer;
    int64_t end_ns; /* of the stored segments */

    bool has_unread;
    int64_t last_process_id, last_thread_id;
    struct sp_map processes, threads; /* those that have been read, by id */
};

void sp_stored_tasks_free(struct sp_stored_tasks *stored);
/* Call it first. */
SP_MUST_CHECK struct sp_error *sp_stored_tasks_read_open(struct sp_stored_tasks *stored);
SP_MUST_CHECK struct sp_error *sp_stored_tasks_read_rest(struct sp_stored_tasks *stored);
/* Reads the rest if the record may restate one of them. */
SP_MUST_CHECK struct sp_error *sp_stored_tasks_read_for(struct sp_stored_tasks *stored,
                                                        const struct sp_record *record);

SP_MUST_CHECK struct sp_error *sp_tasks_write_rows(struct sp_tasks *tasks,
                                                   const struct sp_run_writer *writer);
/* Takes the former names away from `tasks`. */
SP_MUST_CHECK struct sp_error *sp_tasks_write_former_names(struct sp_tasks *tasks,
                                                           const struct sp_run_writer *writer);
