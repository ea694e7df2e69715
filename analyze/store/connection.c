#include "analyze/store/connection.h"

#include <errno.h>

#include "formats/base/buffer.h"

/* One statement for many rows costs less than half as much a row. */
enum {
    ROWS_AT_ONCE = 32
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

struct sp_error *sp_connection_open(struct sp_connection *connection, const char *path, int flags)
{
    /* The count of SQLite's memory takes a global lock. This fails harmlessly once it has begun. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    /* A relative name could read as a URI, or as ":memory:". */
    SP_AUTO_BUFFER struct sp_buffer name = {0};
    sp_buffer_printf(&name, "%s%s", *path == '/' ? "" : "./", path);
    SP_TRY_ALLOC(sp_buffer_string(&name));
    int result = sqlite3_open_v2(sp_buffer_string(&name), &connection->handle,
                                 flags | SQLITE_OPEN_NOMUTEX, NULL);
    SP_TRY(sp_connection_check(connection, result));
    sqlite3_extended_result_codes(connection->handle, 1);
    sqlite3_db_config(connection->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(connection->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(connection->handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    return NULL;
}

void sp_connection_close(struct sp_connection *connection)
{
    for (int table = 0; table < SP_TABLE_COUNT; table++) {
        sqlite3_finalize(connection->inserts[table].one_row);
        sqlite3_finalize(connection->inserts[table].many_rows);
    }
    sqlite3_close(connection->handle);
    *connection = (struct sp_connection){0};
}

static struct sp_error *prepare(struct sp_connection *connection, const char **sql,
                                int64_t parameter, sqlite3_stmt **statement)
{
    SP_TRY(sp_connection_check(connection,
                               sqlite3_prepare_v2(connection->handle, *sql, -1, statement, sql)));
    return *statement && sqlite3_bind_parameter_count(*statement)
               ? sp_connection_check(connection, sqlite3_bind_int64(*statement, 1, parameter))
               : NULL;
}

struct sp_error *sp_connection_run(struct sp_connection *connection, const char *sql,
                                   int64_t parameter, int64_t *first)
{
    while (*sql) {
        SP_AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;
        SP_TRY(prepare(connection, &sql, parameter, &statement));
        if (!statement)
            continue;
        int result = sqlite3_step(statement);
        SP_TRY(sp_connection_check(connection, result));
        if (first)
            *first = result == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    }
    return NULL;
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
    return prepare(connection, &text, 0, statement);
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

struct sp_error *sp_connection_recall(struct sp_connection *connection, enum sp_table table,
                                      int64_t run_id, sp_recall_visitor *visit, void *context)
{
    const char *sql = sp_tables[table].recall, *types = sp_tables[table].types;
    SP_AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;
    SP_TRY(prepare(connection, &sql, run_id, &statement));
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
