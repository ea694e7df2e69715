#include "analyze/query/database.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "analyze/store/migrate.h"
#include "formats/base/file.h"
#include "schema/schema.h"

bool sp_is_sqlite_file(const char *path)
{
    static const char magic[] = "SQLite format 3";
    char start[sizeof magic];
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, path, NULL);
    return fd >= 0 && read(fd, start, sizeof start) == sizeof start &&
           memcmp(start, magic, sizeof magic) == 0;
}

struct sp_error *sp_database_damaged(const struct sp_database *database, const char *what)
{
    /* SQLite quotes whole statements of a schema that it cannot parse. */
    return sp_error_bad_data("%s is damaged (%.*s); analyze the recording again", database->name,
                             (int)strcspn(what, "\n"), what);
}

struct sp_error *sp_database_error(const struct sp_database *database)
{
    const char *message = sqlite3_errmsg(database->connection);
    switch (sqlite3_errcode(database->connection)) {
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
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW)
        SP_TRY(visit(context, statement));
    return result == SQLITE_DONE ? NULL : sp_database_error(database);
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

/* An immutable database is read without its journal, so changes that wait there would be missed. */
static struct sp_error *check_file(const char *path, const char *name)
{
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, path, NULL);
    if (fd < 0 && errno != EINVAL)
        return sp_error_os(errno, "cannot open %s", name);
    if (!sp_is_sqlite_file(path))
        return sp_error_bad_data("%s is not an SQLite database", name);
    SP_AUTO_BUFFER struct sp_buffer log = {0};
    sp_buffer_printf(&log, "%s-wal", path);
    SP_TRY_ALLOC(sp_buffer_string(&log));
    struct stat status;
    if (stat(sp_buffer_string(&log), &status) == 0 && status.st_size > 0)
        return sp_error_new("%s has changes that are still in %s; close the program that has it "
                            "open, or run PRAGMA wal_checkpoint(TRUNCATE) on it",
                            name, sp_buffer_string(&log));
    return NULL;
}

/* As immutable, SQLite neither opens nor creates any file beside it. The analysis replaces a
 * database by renaming, so it never changes one that is being read. */
static struct sp_error *connect_to(struct sp_database *database, const char *path)
{
    SP_AUTO_BUFFER struct sp_buffer uri = {0};
    sp_buffer_text(&uri, path[0] == '/' ? "file:" : "file:./");
    for (const char *next = path; *next; next++)
        sp_buffer_printf(&uri, "%%%02x", (unsigned char)*next);
    sp_buffer_text(&uri, "?immutable=1");
    SP_TRY_ALLOC(sp_buffer_string(&uri));
    int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(sp_buffer_string(&uri), &database->connection, flags, NULL) != SQLITE_OK)
        return sp_database_error(database);
    return NULL;
}

static struct sp_error *distrust(const struct sp_database *database)
{
    static const char *kept_modules[] = {"json_each", "json_tree", NULL};
    static const int settings[][2] = {{SQLITE_DBCONFIG_DEFENSIVE, 1},
                                      {SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0},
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

struct sp_error *sp_database_open(const char *path, const char *name, struct sp_database **database)
{
    SP_TRY(check_file(path, name));
    SP_AUTO(sp_database_close) struct sp_database *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    SP_TRY_ALLOC(new->name = strdup(name));
    SP_TRY(connect_to(new, path));
    SP_TRY(distrust(new));
    int version;
    SP_TRY(check_marks(new, &version));
    SP_TRY(check_tables(new, version));
    int result = sp_migrate_for_reading(new->connection, version);
    if (result != SQLITE_OK)
        return result == SQLITE_NOMEM ? sp_error_no_memory() : sp_database_error(new);
    SP_TRY(hide_views(new));
    *database = SP_TAKE(new);
    return NULL;
}

void sp_database_close(struct sp_database *database)
{
    if (!database)
        return;
    sqlite3_close_v2(database->connection);
    free(database->name);
    free(database);
}
