/* The rows of a run's processes and threads: read back if the run is being extended, and written
 * whenever they have changed. */
#pragma once

#include "analyze/ingest/writer.h"

SP_MUST_CHECK struct sp_error *sp_tasks_read_rows(struct sp_tasks *tasks, struct sp_store *store,
                                                  const struct sp_run_writer *writer);
SP_MUST_CHECK struct sp_error *sp_tasks_write_rows(struct sp_tasks *tasks,
                                                   const struct sp_run_writer *writer);
/* Takes the former names away from `tasks`. */
SP_MUST_CHECK struct sp_error *sp_tasks_write_former_names(struct sp_tasks *tasks,
                                                           const struct sp_run_writer *writer);
