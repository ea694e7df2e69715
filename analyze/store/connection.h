/* The SQLite connection that an analysis writes through. One thread at a time may use it.
 *
 * All writing is between a begin and a commit, which may be repeated. Closing the connection, or
 * the death of the process, undoes what is not committed. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

#include "analyze/store/rows.h"
#include "formats/base/error.h"

enum {
    SP_STAGED_PAGE_SIZE = 16384
};

/* Zeroed, it is closed. It must not move while it is open. */
struct sp_connection {
    sqlite3 *handle;
    bool is_staged, uncommitted;
    unsigned waited_ms; /* for locks, since the last begin or commit */
    struct {
        sqlite3_stmt *one_row, *many_rows, *fetch;
    } statements[SP_TABLE_COUNT];
    sqlite3_file *raw_file; /* NULL except while pages are written to it */
    uint32_t page_count;
};

/* Opens a database that others may be using, and that may be a stranger's: nothing in its schema
 * runs. */
SP_MUST_CHECK struct sp_error *sp_connection_open(struct sp_connection *connection,
                                                  const char *path);
/* Opens an empty file that nobody else knows of. It has no journal, which is quicker, so after a
 * failure it is of no use. */
SP_MUST_CHECK struct sp_error *sp_connection_open_staged(struct sp_connection *connection,
                                                         const char *path);
void sp_connection_close(struct sp_connection *connection);
#define SP_AUTO_CONNECTION __attribute__((cleanup(sp_connection_close)))

/* Takes the write lock. Others can still read. */
SP_MUST_CHECK struct sp_error *sp_connection_begin(struct sp_connection *connection);
/* Optional. Waits for the readers and writes the pages, so that little is left that can fail. */
SP_MUST_CHECK struct sp_error *sp_connection_prepare_commit(struct sp_connection *connection);
SP_MUST_CHECK struct sp_error *sp_connection_commit(struct sp_connection *connection);
/* Fails if the file no longer has its name. In WAL mode, SQLite would go on writing to it. */
SP_MUST_CHECK struct sp_error *sp_connection_check_not_moved(struct sp_connection *connection);

/* The error for an SQLite result that is not a success, else NULL. */
SP_MUST_CHECK struct sp_error *sp_connection_check(const struct sp_connection *connection,
                                                   int result);

/* Runs statements, with `parameter` as ?1. `first` may be NULL, and gets the last statement's first
 * value, or 0. */
SP_MUST_CHECK struct sp_error *sp_connection_run(struct sp_connection *connection, const char *sql,
                                                 int64_t parameter, int64_t *first);

/* ?1, ?2 and ?3. */
struct sp_sql_parameters {
    int64_t first, second;
    const char *text;
};

SP_MUST_CHECK struct sp_error *sp_connection_run_with(struct sp_connection *connection,
                                                      const char *sql,
                                                      struct sp_sql_parameters parameters);

/* `rows` is an array of the table's struct. */
SP_MUST_CHECK struct sp_error *sp_connection_insert(struct sp_connection *connection,
                                                    enum sp_store_table table, const void *rows,
                                                    size_t row_count);

/* Gets each row as the table's struct, whose text is valid during the call. */
typedef struct sp_error *sp_stored_row_visitor(void *context, const void *row);

/* `clauses` is what follows FROM and the table's name. */
SP_MUST_CHECK struct sp_error *sp_connection_select(struct sp_connection *connection,
                                                    enum sp_store_table table, const char *clauses,
                                                    struct sp_sql_parameters parameters,
                                                    sp_stored_row_visitor *visit, void *context);

/* Visits the row with this id, if there is one. */
SP_MUST_CHECK struct sp_error *sp_connection_fetch(struct sp_connection *connection,
                                                   enum sp_store_table table, int64_t id,
                                                   sp_stored_row_visitor *visit, void *context);

/* These two write a page of a staged file behind SQLite's back. SQLite's own changes are committed
 * first, and it reads the file anew when it is next used. */
SP_MUST_CHECK struct sp_error *sp_connection_add_page(struct sp_connection *connection,
                                                      const uint8_t *page, uint32_t *number);
SP_MUST_CHECK struct sp_error *sp_connection_replace_page(struct sp_connection *connection,
                                                          const uint8_t *page, uint32_t number);
