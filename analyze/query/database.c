#include "analyze/query/database.h"

#include <errno.h>
#include <stdio.h>

#include "analyze/query/regexp.h"
#include "analyze/store/migrate.h"
#include "analyze/store/sqlite_file.h"
#include "formats/base/file.h"
#include "schema/schema.h"

SP_DEFINE_AUTO(sqlite3, sqlite3_close)

struct sp_error *sp_database_damaged(const struct sp_database *database, const char *what)
{
    /* SQLite quotes whole statements of a schema that it cannot parse. */
    return sp_error_bad_data("%s is damaged (%.*s); analyze the recording again", database->name,
                             (int)strcspn(what, "\n"), what);
}

struct sp_error *sp_database_error(const struct sp_database *database)
{
    const char *message = sqlite3_errmsg(database->connection);
    switch (sqlite3_errcode(database->connection) & 0xff) {
    case SQLITE_BUSY:
        return sp_error_new("%s is being written by another program, and was still locked after %d "
                            "s; try again when that has finished",
                            database->name, SP_LOCK_WAIT_SECONDS);
    case SQLITE_NOMEM:
        return sp_error_no_memory();
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return sp_database_damaged(database, message);
    default:
        return sp_error_new("%s: %s", database->name, message);
    }
}

struct sp_error *sp_database_prepare(const struct sp_database *database, const char *sql,
                                     sqlite3_stmt **statement)
{
    if (sqlite3_prepare_v2(database->connection, sql, -1, statement, NULL) != SQLITE_OK)
        return sp_database_error(database);
    return NULL;
}

struct sp_error *sp_database_each_row(const struct sp_database *database, const char *sql,
                                      sp_row_visitor *visit, void *context)
{
    SP_AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;
    SP_TRY(sp_database_prepare(database, sql, &statement));
    int result = sqlite3_step(statement);
    for (; result == SQLITE_ROW; result = sqlite3_step(statement))
        SP_TRY(visit(context, statement));
    if (result != SQLITE_DONE)
        return sp_database_error(database);
    return NULL;
}

static struct sp_error *keep_integer(void *value, sqlite3_stmt *row)
{
    *(int64_t *)value = sqlite3_column_int64(row, 0);
    return NULL;
}

struct sp_error *sp_database_integer(const struct sp_database *database, const char *sql,
                                     int64_t *value)
{
    *value = 0;
    return sp_database_each_row(database, sql, keep_integer, value);
}

/* Returns SQLite's extended result. */
static int begin_reading(sqlite3 *connection)
{
    sqlite3_busy_timeout(connection, SP_LOCK_WAIT_SECONDS * 1000);
    if (sqlite3_get_autocommit(connection) &&
        sqlite3_exec(connection, "BEGIN", NULL, NULL, NULL) != SQLITE_OK)
        return sqlite3_extended_errcode(connection);
    sqlite3_exec(connection, "PRAGMA user_version", NULL, NULL, NULL);
    return sqlite3_extended_errcode(connection);
}

static bool is_unchanged(const char *path, const struct stat *before)
{
    struct stat now;
    return stat(path, &now) == 0 && now.st_size == before->st_size &&
           now.st_ctim.tv_sec == before->st_ctim.tv_sec &&
           now.st_ctim.tv_nsec == before->st_ctim.tv_nsec;
}

static struct sp_error *check_no_changes_beside(const char *path, const char *name)
{
    struct sp_side_files beside = sp_find_side_files(path);
    if (!beside.log_has_changes && !beside.journal_has_changes)
        return NULL;
    return sp_error_new("%s has changes in %s-%s that SQLite cannot apply here; copy both files to "
                        "a directory that you can write",
                        name, path, beside.log_has_changes ? "wal" : "journal");
}

/* The locks of a database in WAL mode are in a file beside it, which cannot be made in a read-only
 * directory. Without locks only a copy is safe to read, if nothing changed while it was made. */
static struct sp_error *connect_to_copy(struct sp_database *database, const char *path)
{
    struct stat before;
    if (stat(path, &before) != 0)
        return sp_error_os(errno, "cannot open %s", database->name);
    SP_TRY(check_no_changes_beside(path, database->name));
    sqlite3_close(SP_TAKE(database->connection));
    if (sqlite3_open("", &database->connection) != SQLITE_OK)
        return sp_database_error(database);
    SP_AUTO(sqlite3_close) sqlite3 *original = NULL;
    int result = sp_sqlite_open(path, "immutable=1", SQLITE_OPEN_READONLY, &original);
    if (result == SQLITE_OK)
        result = sp_sqlite_copy(original, database->connection);
    if (result != SQLITE_OK)
        return sp_error_new("cannot make a temporary copy of %s: %s", database->name,
                            sqlite3_errstr(result));
    if (!is_unchanged(path, &before) || sp_find_side_files(path).log_has_changes)
        return sp_error_new("%s is being written by another program; try again", database->name);
    if (begin_reading(database->connection) != SQLITE_OK)
        return sp_database_error(database);
    return NULL;
}

static struct sp_error *connect_to(struct sp_database *database, const char *given_path)
{
    SP_AUTO_FREE char *path = realpath(given_path, NULL);
    if (!path || access(path, R_OK) != 0)
        return sp_error_os(errno, "cannot open %s", database->name);
    if (!sp_is_sqlite_file(path))
        return sp_error_bad_data("%s is not an SQLite database", database->name);
    struct sp_side_files beside = sp_find_side_files(path);
    if (beside.foreign)
        return connect_to_copy(database, path);
    if (sp_sqlite_open(path, "", SQLITE_OPEN_READONLY, &database->connection) != SQLITE_OK)
        return sp_database_error(database);

    int result = begin_reading(database->connection);
    if (result == SQLITE_READONLY_ROLLBACK) {
        SP_TRY(sp_check_journal(path));
        sp_sqlite_recover(path);
        result = begin_reading(database->connection);
    }
    if ((result & 0xff) == SQLITE_READONLY || (result & 0xff) == SQLITE_CANTOPEN)
        return connect_to_copy(database, path);
    if (!beside.has_log && !beside.has_journal && sp_find_side_files(path).has_log)
        database->path_to_tidy = SP_TAKE(path);
    if (result != SQLITE_OK)
        return sp_database_error(database);
    return NULL;
}

static struct sp_error *distrust(const struct sp_database *database)
{
    static const char *kept_modules[] = {"json_each", "json_tree", NULL};
    static const int settings[][2] = {{SQLITE_DBCONFIG_DEFENSIVE, 1},
                                      {SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0},
                                      {SQLITE_DBCONFIG_ENABLE_VIEW, 1},
                                      {SQLITE_DBCONFIG_ENABLE_TRIGGER, 0},
                                      {SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0},
                                      {SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, 0}};
    sqlite3 *connection = database->connection;
    for (size_t i = 0; i < SP_COUNT_OF(settings); i++) {
        if (sqlite3_db_config(connection, settings[i][0], settings[i][1], NULL) != SQLITE_OK)
            return sp_error_new("SQLite %s is too old to read %s safely", sqlite3_libversion(),
                                database->name);
    }
    sqlite3_limit(connection, SQLITE_LIMIT_ATTACHED, 0);
    if (sqlite3_drop_modules(connection, kept_modules) != SQLITE_OK ||
        sqlite3_exec(connection, "PRAGMA cell_size_check = ON", NULL, NULL, NULL) != SQLITE_OK)
        return sp_database_error(database);
    return NULL;
}

static struct sp_error *check_marks(const struct sp_database *database, int *known_version)
{
    int64_t application_id, version;
    SP_TRY(sp_database_integer(database, "PRAGMA application_id", &application_id));
    SP_TRY(sp_database_integer(database, "PRAGMA user_version", &version));
    if (application_id != SP_APPLICATION_ID || version < 1)
        return sp_error_bad_data("%s is an SQLite database, but not one that sp-analyze wrote",
                                 database->name);
    if (version > SP_SCHEMA_VERSION)
        return sp_error_bad_data("%s is a newer database (version %lld; this sp-analyze reads up "
                                 "to %d); upgrade spoolprof",
                                 database->name, (long long)version, SP_SCHEMA_VERSION);
    *known_version = (int)version;
    return NULL;
}

/* A view in a table's place could compute for ever. */
static struct sp_error *check_tables(const struct sp_database *database, int version)
{
    static const char opening[] = "CREATE TABLE ";
    for (const char *next = sp_schema_tables; (next = strstr(next, opening));) {
        next += strlen(opening);
        char table[64];
        snprintf(table, sizeof table, "%.*s", (int)strcspn(next, " ("), next);
        if (!sp_version_has_table(version, table))
            continue;
        int result = sqlite3_table_column_metadata(database->connection, "main", table, NULL, NULL,
                                                   NULL, NULL, NULL, NULL);
        if (result == SQLITE_ERROR)
            return sp_database_damaged(database, "one of its tables is missing");
        if (result != SQLITE_OK)
            return sp_database_error(database);
    }
    return NULL;
}

/* For the same reason the file's views are never run: temporary ones of our own hide them. */
static struct sp_error *hide_views(const struct sp_database *database)
{
    static const char opening[] = "CREATE VIEW";
    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    const char *rest = sp_schema_views;
    for (const char *found; (found = strstr(rest, opening)); rest = found + strlen(opening)) {
        sp_buffer_append(&sql, rest, (size_t)(found - rest));
        sp_buffer_text(&sql, "CREATE TEMP VIEW");
    }
    sp_buffer_text(&sql, rest);
    SP_TRY_ALLOC(sp_buffer_string(&sql));
    if (sqlite3_exec(database->connection, sp_buffer_string(&sql), NULL, NULL, NULL) != SQLITE_OK)
        return sp_database_error(database);
    return NULL;
}

static struct sp_error *make_ready(const struct sp_database *database)
{
    int version;
    SP_TRY(distrust(database));
    SP_TRY(check_marks(database, &version));
    SP_TRY(check_tables(database, version));
    int result = sp_migrate_for_reading(database->connection, version);
    if (result == SQLITE_NOMEM)
        return sp_error_no_memory();
    if (result != SQLITE_OK)
        return sp_database_error(database);
    if (sp_add_regexp_functions(database->connection) != SQLITE_OK)
        return sp_database_error(database);
    return hide_views(database);
}

struct sp_error *sp_database_open(const char *path, const char *name, struct sp_database **database)
{
    SP_AUTO(sp_database_close) struct sp_database *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->name = strdup(name);
    SP_TRY_ALLOC(new->name);
    SP_TRY(connect_to(new, path));
    SP_TRY(make_ready(new));
    *database = SP_TAKE(new);
    return NULL;
}

struct sp_error *sp_database_borrow(sqlite3 *connection, const char *name,
                                    struct sp_database **database)
{
    SP_AUTO(sp_database_close) struct sp_database *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->connection = connection;
    new->borrowed = true;
    new->name = strdup(name);
    SP_TRY_ALLOC(new->name);
    SP_TRY(make_ready(new));
    *database = SP_TAKE(new);
    return NULL;
}

void sp_database_close(struct sp_database *database)
{
    if (!database)
        return;
    if (!database->borrowed)
        sqlite3_close_v2(database->connection);
    /* A read-only connection cannot put away the log that it made. */
    if (database->path_to_tidy)
        sp_sqlite_recover(database->path_to_tidy);
    free(database->path_to_tidy);
    free(database->name);
    free(database);
}
