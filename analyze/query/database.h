/* A database opened for reading. It may be a stranger's: it must be a regular file whose tables
 * are ours, and no statement on it can write, attach another file or load code. All statements run
 * in one transaction, and so see one state of it. An older version reads as the current one. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

#include "formats/base/error.h"

struct sp_database {
    sqlite3 *connection;
    char *name; /* what messages call it */
    bool borrowed;
    char *path_to_tidy; /* set if reading it makes SQLite create a log */
};

/* Refuses a foreign or newer database, and says which. The file may be unlinked afterwards. */
SP_MUST_CHECK struct sp_error *sp_database_open(const char *path, const char *name,
                                                struct sp_database **database);
/* Reads what a writer has not committed yet. Afterwards the connection is fit only to commit. */
SP_MUST_CHECK struct sp_error *sp_database_borrow(sqlite3 *connection, const char *name,
                                                  struct sp_database **database);
void sp_database_close(struct sp_database *database);
SP_DEFINE_AUTO(struct sp_database, sp_database_close)

/* The connection's last failure, after the database's name. */
SP_MAKES_ERROR struct sp_error *sp_database_error(const struct sp_database *database);
/* For content that the analysis cannot have written. */
SP_MAKES_ERROR struct sp_error *sp_database_damaged(const struct sp_database *database,
                                                    const char *what);

SP_MUST_CHECK struct sp_error *sp_database_prepare(const struct sp_database *database,
                                                   const char *sql, sqlite3_stmt **statement);
SP_DEFINE_AUTO(sqlite3_stmt, sqlite3_finalize)

/* Runs one statement and visits each row. A visitor's error ends it, and is the result. */
typedef struct sp_error *sp_row_visitor(void *context, sqlite3_stmt *row);
SP_MUST_CHECK struct sp_error *sp_database_each_row(const struct sp_database *database,
                                                    const char *sql, sp_row_visitor *visit,
                                                    void *context);

/* The first column of the last row; 0 if there is none, or it is NULL. */
SP_MUST_CHECK struct sp_error *sp_database_integer(const struct sp_database *database,
                                                   const char *sql, int64_t *value);
