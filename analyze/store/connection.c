#include "analyze/store/connection.h"

#include <errno.h>

#include "analyze/store/sqlite_file.h"
#include "formats/base/buffer.h"

/* One statement for many rows costs less than half as much a row. */
enum {
    ROWS_AT_ONCE = 32
};

enum {
    LOCK_RETRY_MS = 5
};

SP_DEFINE_AUTO(sqlite3_stmt, sqlite3_finalize)

struct sp_error *sp_connection_check(const struct sp_connection *connection, int result)
{
    int primary = result & 0xff;
    if (primary == SQLITE_OK || primary == SQLITE_ROW || primary == SQLITE_DONE)
        return NULL;
    if (primary == SQLITE_NOMEM || result == SQLITE_IOERR_NOMEM)
        return sp_error_no_memory();
    if (primary == SQLITE_FULL)
        return sp_error_os(ENOSPC, "cannot write the database");
    if (primary == SQLITE_BUSY)
        return sp_error_new("the database is in use by another program, and was still locked after "
                            "%d s; try again when that has closed it",
                            SP_LOCK_WAIT_SECONDS);
    if (primary == SQLITE_READONLY && result != SQLITE_READONLY_DBMOVED)
        return sp_error_os(EACCES, "cannot write the database, or a journal beside it");
    int errnum = sqlite3_system_errno(connection->handle);
    if (errnum && (primary == SQLITE_IOERR || primary == SQLITE_CANTOPEN))
        return sp_error_os(errnum, "cannot %s the database",
                           primary == SQLITE_CANTOPEN    ? "open"
                           : result == SQLITE_IOERR_READ ? "read"
                                                         : "write");
    const char *cause = sqlite3_errcode(connection->handle) == SQLITE_OK
                            ? sqlite3_errstr(result)
                            : sqlite3_errmsg(connection->handle);
    return primary == SQLITE_NOTADB || primary == SQLITE_CORRUPT
               ? sp_error_bad_data("SQLite says: %s", cause)
               : sp_error_new("SQLite says: %s", cause);
}

/* sqlite3_busy_timeout would wait anew in each statement that finds the cache full and a reader in
 * the way. This waits once, after which the cache grows instead. */
static int wait_for_lock(void *context, int attempts)
{
    (void)attempts;
    struct sp_connection *connection = context;
    if (connection->waited_ms >= SP_LOCK_WAIT_SECONDS * 1000)
        return false;
    sqlite3_sleep(LOCK_RETRY_MS);
    connection->waited_ms += LOCK_RETRY_MS;
    return true;
}

static struct sp_error *open_file(struct sp_connection *connection, const char *path)
{
    int result = sp_sqlite_open(path, "", SQLITE_OPEN_READWRITE, &connection->handle);
    SP_TRY(sp_connection_check(connection, result));
    sqlite3_extended_result_codes(connection->handle, 1);
    sqlite3_busy_handler(connection->handle, wait_for_lock, connection);
    sqlite3_db_config(connection->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(connection->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(connection->handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    return NULL;
}

struct sp_error *sp_connection_open(struct sp_connection *connection, const char *path)
{
    SP_TRY(open_file(connection, path));
    const char *resolved = sqlite3_db_filename(connection->handle, "main");
    SP_TRY(sp_check_side_files(resolved));
    SP_TRY(sp_check_journal(resolved));
    /* Readers are locked out only once the changes outgrow the cache, here of 64 MiB. */
    return sp_connection_run(connection, "PRAGMA cache_size = -65536; PRAGMA temp_store = MEMORY",
                             0, NULL);
}

struct sp_error *sp_connection_open_staged(struct sp_connection *connection, const char *path)
{
    SP_TRY(open_file(connection, path));
    return sp_connection_run(connection,
                             "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF;"
                             "PRAGMA synchronous = OFF; PRAGMA cache_size = -4096",
                             0, NULL);
}

struct sp_error *sp_connection_begin(struct sp_connection *connection)
{
    connection->waited_ms = 0;
    SP_TRY(sp_connection_run(connection, "BEGIN IMMEDIATE", 0, NULL));
    connection->uncommitted = true;
    return NULL;
}

/* A flush or a commit does not keep the system's error for sqlite3_system_errno. */
static struct sp_error *check_write(const struct sp_connection *connection, int result)
{
    bool disk_failed = errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EIO;
    if ((result & 0xff) == SQLITE_IOERR && disk_failed)
        return sp_error_os(errno, "cannot write the database");
    return sp_connection_check(connection, result);
}

struct sp_error *sp_connection_prepare_commit(struct sp_connection *connection)
{
    connection->waited_ms = 0;
    errno = 0;
    return check_write(connection, sqlite3_db_cacheflush(connection->handle));
}

struct sp_error *sp_connection_commit(struct sp_connection *connection)
{
    connection->waited_ms = 0;
    errno = 0;
    SP_TRY(check_write(connection, sqlite3_exec(connection->handle, "COMMIT", NULL, NULL, NULL)));
    connection->uncommitted = false;
    return NULL;
}

void sp_connection_close(struct sp_connection *connection)
{
    for (int table = 0; table < SP_TABLE_COUNT; table++) {
        sqlite3_finalize(connection->inserts[table].one_row);
        sqlite3_finalize(connection->inserts[table].many_rows);
    }
    /* After a failed write, SQLite applies its journal only when the file is next read. */
    if (connection->uncommitted) {
        sqlite3_exec(connection->handle, "ROLLBACK", NULL, NULL, NULL);
        sqlite3_exec(connection->handle, "PRAGMA user_version", NULL, NULL, NULL);
    }
    sqlite3_close(connection->handle);
    *connection = (struct sp_connection){0};
}

/* Nothing is copied, so this cannot fail. */
static void bind_parameters(sqlite3_stmt *statement, struct sp_sql_parameters parameters)
{
    int count = sqlite3_bind_parameter_count(statement);
    if (count >= 1)
        sqlite3_bind_int64(statement, 1, parameters.first);
    if (count >= 2)
        sqlite3_bind_int64(statement, 2, parameters.second);
    if (count >= 3)
        sqlite3_bind_text(statement, 3, parameters.text, -1, SQLITE_STATIC);
}

/* Prepares the first statement of `*sql`, and moves past it. `*statement` is NULL for a comment. */
static struct sp_error *prepare(struct sp_connection *connection, const char **sql,
                                sqlite3_stmt **statement)
{
    return sp_connection_check(connection,
                               sqlite3_prepare_v2(connection->handle, *sql, -1, statement, sql));
}

static struct sp_error *run_script(struct sp_connection *connection, const char *sql,
                                   struct sp_sql_parameters parameters, int64_t *first)
{
    while (*sql) {
        SP_AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;
        SP_TRY(prepare(connection, &sql, &statement));
        if (!statement)
            continue;
        bind_parameters(statement, parameters);
        int result = sqlite3_step(statement);
        SP_TRY(sp_connection_check(connection, result));
        if (first)
            *first = result == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    }
    return NULL;
}

struct sp_error *sp_connection_run(struct sp_connection *connection, const char *sql,
                                   int64_t parameter, int64_t *first)
{
    return run_script(connection, sql, (struct sp_sql_parameters){.first = parameter}, first);
}

struct sp_error *sp_connection_run_with(struct sp_connection *connection, const char *sql,
                                        struct sp_sql_parameters parameters)
{
    return run_script(connection, sql, parameters, NULL);
}

static struct sp_error *prepare_insert(struct sp_connection *connection,
                                       const struct sp_table_definition *table, size_t row_count,
                                       sqlite3_stmt **statement)
{
    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    sp_buffer_printf(&sql, "%s INTO %s VALUES", table->verb, table->name);
    for (size_t row = 0; row < row_count; row++) {
        for (const char *type = table->types; *type; type++)
            sp_buffer_text(&sql, type > table->types ? ",?" : row ? ",(?" : "(?");
        sp_buffer_byte(&sql, ')');
    }
    sp_buffer_text(&sql, table->on_conflict);
    const char *text = sp_buffer_string(&sql);
    SP_TRY_ALLOC(text);
    return prepare(connection, &text, statement);
}

static inline int bind(sqlite3_stmt *statement, int index, char type, union sp_value value)
{
    if (type == 'i' ? value.integer == SP_NULL : !value.text)
        return sqlite3_bind_null(statement, index);
    if (type == 'i')
        return sqlite3_bind_int64(statement, index, value.integer);
    return type == 't' ? sqlite3_bind_text(statement, index, value.text, -1, SQLITE_STATIC)
                       : sqlite3_bind_blob64(statement, index, value.text, strlen(value.text),
                                             SQLITE_STATIC);
}

struct sp_error *sp_connection_insert(struct sp_connection *connection, enum sp_table table,
                                      const union sp_value *values, size_t row_count)
{
    const struct sp_table_definition *definition = &sp_tables[table];
    while (row_count) {
        size_t rows = row_count >= ROWS_AT_ONCE ? ROWS_AT_ONCE : 1;
        sqlite3_stmt **statement =
            rows > 1 ? &connection->inserts[table].many_rows : &connection->inserts[table].one_row;
        if (!*statement)
            SP_TRY(prepare_insert(connection, definition, rows, statement));
        int result = SQLITE_OK, index = 0;
        for (size_t row = 0; row < rows; row++)
            for (const char *type = definition->types; *type && result == SQLITE_OK; type++)
                result = bind(*statement, ++index, *type, *values++);
        SP_TRY(sp_connection_check(connection, result));
        SP_TRY(sp_connection_check(connection, sqlite3_step(*statement)));
        sqlite3_reset(*statement);
        row_count -= rows;
    }
    return NULL;
}

struct sp_error *sp_connection_select(struct sp_connection *connection, enum sp_table table,
                                      const char *sql, struct sp_sql_parameters parameters,
                                      sp_recall_visitor *visit, void *context)
{
    const char *types = sp_tables[table].types;
    SP_AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;
    SP_TRY(prepare(connection, &sql, &statement));
    bind_parameters(statement, parameters);
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        union sp_value row[SP_MOST_COLUMNS];
        for (int column = 0; types[column]; column++) {
            bool is_null = sqlite3_column_type(statement, column) == SQLITE_NULL;
            if (types[column] == 'i')
                row[column].integer = is_null ? SP_NULL : sqlite3_column_int64(statement, column);
            else if (!(row[column].text = (const char *)sqlite3_column_text(statement, column)))
                SP_TRY_ALLOC(is_null);
        }
        SP_TRY(visit(context, row));
    }
    return sp_connection_check(connection, result);
}
