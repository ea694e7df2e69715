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

/* Runs statements after the rows so far. `sql` and the parameters' text must outlast the store. */
SP_MUST_CHECK struct sp_error *sp_store_run(struct sp_store *store, const char *sql,
                                            struct sp_sql_parameters parameters);

/* These read the database, with all that has been added to it. `sql` gives rows of the table. */
SP_MUST_CHECK struct sp_error *sp_store_select(struct sp_store *store, enum sp_table table,
                                               const char *sql, struct sp_sql_parameters parameters,
                                               sp_recall_visitor *visit, void *context);
SP_MUST_CHECK struct sp_error *sp_store_find_segment(struct sp_store *store,
                                                     const char *recording_id, uint32_t segment,
                                                     struct sp_segment_row *row, bool *found);
SP_MUST_CHECK struct sp_error *sp_store_recall(struct sp_store *store, enum sp_table table,
                                               int64_t run_id, sp_recall_visitor *visit,
                                               void *context);
SP_MUST_CHECK struct sp_error *sp_store_last_id(struct sp_store *store, enum sp_table table,
                                                int64_t *id);

/* The error for recalled rows that make no sense. */
SP_MAKES_ERROR struct sp_error *sp_store_damage(enum sp_table table);

/* Builds the indexes, which is quicker once most samples are there. Later calls do nothing. */
SP_MUST_CHECK struct sp_error *sp_store_end_samples(struct sp_store *store);

/* Derives what depends on the whole run, earlier segments too, once all its rows are added. */
SP_MUST_CHECK struct sp_error *sp_store_assess_run(struct sp_store *store, int64_t run_id);

/* Writes all that is waiting. The caller may then commit, begin again, and add more. */
SP_MUST_CHECK struct sp_error *sp_store_flush(struct sp_store *store);

/* A segment whose file has not ended may have to be read anew, and so be taken out first.
 *
 * All rows between these two calls are that segment's, over any number of commits. If it is
 * unfinished, all its rows come before the end. A writer that is killed leaves it unfinished. */
SP_MUST_CHECK struct sp_error *sp_store_begin_retractable(struct sp_store *store, int64_t run_id,
                                                          uint32_t segment);
SP_MUST_CHECK struct sp_error *sp_store_end_retractable(struct sp_store *store, bool is_unfinished);

bool sp_store_is_retractable(const struct sp_store *store);

/* Takes an unfinished segment out, and ends it first if it is still retractable. No catalog may be
 * alive. The run keeps its id, and is to be assessed again. If something was added after the
 * segment, its names and stacks stay. */
SP_MUST_CHECK struct sp_error *sp_store_retract_segment(struct sp_store *store, int64_t run_id,
                                                        uint32_t segment);
