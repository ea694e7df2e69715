/* Takes the rows of an analysis, and writes them in batches, on a thread of its own if asked to.
 * The file comes out the same either way. */
#pragma once

#include "analyze/store/connection.h"

struct sp_store;

/* `connection` is in a transaction, on an empty file or a database of ours. An older one is
 * upgraded. The store has the use of the connection, except between a flush and its next call. */
SP_MUST_CHECK struct sp_error *sp_store_open(struct sp_connection *connection, bool threaded,
                                             struct sp_store **store);

/* Gets each row as it is added, with its text as it is. Embed it in a larger struct. */
struct sp_row_receiver {
    struct sp_error *(*take)(struct sp_row_receiver *receiver, enum sp_store_table table,
                             const void *row);
};

/* A store without a database: it passes its rows on, runs no SQL, and stays empty. */
SP_MUST_CHECK struct sp_error *sp_store_open_receiver(struct sp_row_receiver *receiver,
                                                      struct sp_store **store);
void sp_store_destroy(struct sp_store *store);
SP_DEFINE_AUTO(struct sp_store, sp_store_destroy)

/* `row` points at one of the structs of rows.h. Its text is copied, and made valid UTF-8. An error
 * may be that of an earlier row. */
#define sp_store_add(store, row) sp_store_add_to(store, SP_TABLE_OF(row), row)
SP_MUST_CHECK struct sp_error *sp_store_add_to(struct sp_store *store, enum sp_store_table table,
                                               const void *row);

/* Runs statements after the rows so far. `sql` and the parameters' text must outlast the store. */
SP_MUST_CHECK struct sp_error *sp_store_run(struct sp_store *store, const char *sql,
                                            struct sp_sql_parameters parameters);

/* These three read the database, with all that has been added to it. `clauses` is what follows FROM
 * and the table's name. The visitor may call sp_store_fetch, and nothing else of the store. */
SP_MUST_CHECK struct sp_error *sp_store_select(struct sp_store *store, enum sp_store_table table,
                                               const char *clauses,
                                               struct sp_sql_parameters parameters,
                                               sp_stored_row_visitor *visit, void *context);
SP_MUST_CHECK struct sp_error *sp_store_last_id(struct sp_store *store, enum sp_store_table table,
                                                int64_t *id);
SP_MUST_CHECK struct sp_error *sp_store_find_segment(struct sp_store *store,
                                                     const char *recording_id, uint32_t segment,
                                                     struct sp_segment_row *row, bool *found);

/* These two do not wait for the rows that are being added, so they are for rows that one of the
 * three above has waited for. Any thread may call them, and the visitor must not call the store.
 * It is damage if no row has the id. */
SP_MUST_CHECK struct sp_error *sp_store_select_written(struct sp_store *store,
                                                       enum sp_store_table table,
                                                       const char *clauses,
                                                       struct sp_sql_parameters parameters,
                                                       sp_stored_row_visitor *visit, void *context);
SP_MUST_CHECK struct sp_error *sp_store_fetch(struct sp_store *store, enum sp_store_table table,
                                              int64_t id, sp_stored_row_visitor *visit,
                                              void *context);

/* The error for stored rows that make no sense. */
SP_MAKES_ERROR struct sp_error *sp_store_damage(enum sp_store_table table);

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
