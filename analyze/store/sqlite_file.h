/* An SQLite file that other programs may be using, and the journal or log that lies beside it.
 *
 * SQLite's locks are POSIX locks, and a process loses those when it closes any descriptor of the
 * file. So while a connection is open, nothing but SQLite may open its file. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

#include "formats/base/error.h"

/* How long another program's lock is waited for. */
#define SP_LOCK_WAIT_SECONDS 10

/* As sqlite3_open_v2, but `path` is never taken for a URI. `parameters` are a URI's, or "". */
int sp_sqlite_open(const char *path, const char *parameters, int flags, sqlite3 **handle);

/* Whether `path` is a regular file that starts as SQLite's do. It disturbs no lock. */
bool sp_is_sqlite_file(const char *path);

/* What SQLite would open beside the file. */
struct sp_side_files {
    bool has_log, has_journal;
    bool log_has_changes, journal_has_changes;
    /* The suffix of one that is not SQLite's, or NULL. SQLite would delete or overwrite it, or
     * block for ever in opening it. */
    const char *foreign;
};

/* `path` has its symbolic links resolved. */
struct sp_side_files sp_find_side_files(const char *path);

/* Refuses to write a database that has a foreign file beside it. */
SP_MUST_CHECK struct sp_error *sp_check_side_files(const char *path);

/* Refuses a journal that SQLite would obey by deleting the file that it names, as it does after a
 * transaction over several databases. A stranger's could name any file. */
SP_MUST_CHECK struct sp_error *sp_check_journal(const char *path);

/* Has SQLite undo what a killed writer left unfinished, and put away a log that nobody is using.
 * It does nothing where this user may not write. Call sp_check_journal first. */
void sp_sqlite_recover(const char *path);

/* Copies the whole of one database over another, in one transaction. */
int sp_sqlite_copy(sqlite3 *from, sqlite3 *to);
