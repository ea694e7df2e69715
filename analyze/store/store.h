/* Takes the rows of an analysis, and writes them in batches, on a thread of its own if asked to.
 * The file comes out the same either way. */
#pragma once

#include "analyze/store/connection.h"

struct sp_store;

/* `connection` is in a transaction, on an empty file or a database of ours. An older one is
 * upgraded. The store has the use of the connection, except between a flush and its next call. */
SP_MUST_CHECK struct sp_error *sp_store_open(struct sp_connection *connection, bool threaded,
                                             struct sp_store **store);
void sp_store_destroy(struct sp_store *store);
SP_DEFINE_AUTO(struct sp_store, sp_store_destroy)

/* `row` is the table's struct. Its text is copied, and made valid UTF-8. An error may be that of an
 * earlier row. */
SP_MUST_CHECK struct sp_error *sp_store_add(struct sp_store *store, enum sp_table table,
                                            const void *row);

/* These two read back what the database held when it was opened. */
SP_MUST_CHECK struct sp_error *sp_store_recall(struct sp_store *store, enum sp_table table,
                                               int64_t run_id, sp_recall_visitor *visit,
                                               void *context);
SP_MUST_CHECK struct sp_error *sp_store_last_id(struct sp_store *store, enum sp_table table,
                                                int64_t *id);

/* The error for recalled rows that make no sense. */
SP_MAKES_ERROR struct sp_error *sp_store_damage(enum sp_table table);

/* Says that the samples are all there, so that their indexes can be built meanwhile. */
SP_MUST_CHECK struct sp_error *sp_store_end_samples(struct sp_store *store);

/* Derives what depends on the whole run, earlier segments too, once all its rows are added. */
SP_MUST_CHECK struct sp_error *sp_store_assess_run(struct sp_store *store, int64_t run_id);

/* Writes all that is waiting. The caller may then commit, begin again, and add more. */
SP_MUST_CHECK struct sp_error *sp_store_flush(struct sp_store *store);
