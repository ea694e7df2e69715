#include "analyze/store/connection.h"

#include <assert.h>
#include <endian.h>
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
    connection->is_staged = true;
    _Static_assert(SP_STAGED_PAGE_SIZE == 16384, "the pragma says so");
    return sp_connection_run(connection,
                             "PRAGMA page_size = 16384; PRAGMA auto_vacuum = NONE;"
                             "PRAGMA journal_mode = OFF;"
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

/* Places in the file's header, and the page that SQLite keeps free for its locks. */
enum {
    HEADER_SIZE = 100,
    RESERVED_SPACE_OFFSET = 20,
    CHANGE_COUNTER_OFFSET = 24,
    PAGE_COUNT_OFFSET = 28,
    PAGE_COUNT_VALID_FOR_OFFSET = 92,
    LOCK_PAGE = (1 << 30) / SP_STAGED_PAGE_SIZE + 1,
};

static struct sp_error *begin_raw_writing(struct sp_connection *connection)
{
    assert(connection->is_staged);
    if (connection->raw_file)
        return NULL;
    SP_TRY(sp_connection_commit(connection));
    int64_t page_count;
    SP_TRY(sp_connection_run(connection, "PRAGMA page_count", 0, &page_count));
    connection->page_count = (uint32_t)page_count;
    return sp_connection_check(connection, sqlite3_file_control(connection->handle, "main",
                                                                SQLITE_FCNTL_FILE_POINTER,
                                                                (void *)&connection->raw_file));
}

/* To SQLite it is as if another process had written: a new change counter empties its cache. */
static struct sp_error *end_raw_writing(struct sp_connection *connection)
{
    if (!connection->raw_file)
        return NULL;
    sqlite3_file *file = SP_TAKE(connection->raw_file);
    uint32_t header[HEADER_SIZE / sizeof(uint32_t)];
    errno = 0;
    SP_TRY(check_write(connection, file->pMethods->xRead(file, header, sizeof header, 0)));
    if (((const uint8_t *)header)[RESERVED_SPACE_OFFSET])
        return sp_error_new("this build of SQLite reserves part of each page, as for encryption");
    uint32_t *change_counter = &header[CHANGE_COUNTER_OFFSET / sizeof *header];
    *change_counter = htobe32(be32toh(*change_counter) + 1);
    header[PAGE_COUNT_VALID_FOR_OFFSET / sizeof *header] = *change_counter;
    header[PAGE_COUNT_OFFSET / sizeof *header] = htobe32(connection->page_count);
    SP_TRY(check_write(connection, file->pMethods->xWrite(file, header, sizeof header, 0)));
    return sp_connection_begin(connection);
}

struct sp_error *sp_connection_replace_page(struct sp_connection *connection, const uint8_t *page,
                                            uint32_t number)
{
    SP_TRY(begin_raw_writing(connection));
    sqlite3_file *file = connection->raw_file;
    int64_t offset = ((int64_t)number - 1) * SP_STAGED_PAGE_SIZE;
    errno = 0;
    return check_write(connection, file->pMethods->xWrite(file, page, SP_STAGED_PAGE_SIZE, offset));
}

struct sp_error *sp_connection_add_page(struct sp_connection *connection, const uint8_t *page,
                                        uint32_t *number)
{
    SP_TRY(begin_raw_writing(connection));
    connection->page_count++;
    if (connection->page_count == LOCK_PAGE)
        connection->page_count++;
    *number = connection->page_count;
    return sp_connection_replace_page(connection, page, *number);
}

struct sp_error *sp_connection_prepare_commit(struct sp_connection *connection)
{
    SP_TRY(end_raw_writing(connection));
    connection->waited_ms = 0;
    errno = 0;
    return check_write(connection, sqlite3_db_cacheflush(connection->handle));
}

struct sp_error *sp_connection_commit(struct sp_connection *connection)
{
    SP_TRY(end_raw_writing(connection));
    connection->waited_ms = 0;
    errno = 0;
    SP_TRY(check_write(connection, sqlite3_exec(connection->handle, "COMMIT", NULL, NULL, NULL)));
    connection->uncommitted = false;
    return NULL;
}

struct sp_error *sp_connection_check_not_moved(struct sp_connection *connection)
{
    int has_moved = 0;
    int result =
        sqlite3_file_control(connection->handle, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    SP_TRY(sp_connection_check(connection, result));
    if (has_moved)
        return sp_error_new("%s was removed or renamed while it was being written",
                            sqlite3_db_filename(connection->handle, "main"));
    return NULL;
}

void sp_connection_close(struct sp_connection *connection)
{
    for (int table = 0; table < SP_TABLE_COUNT; table++) {
        sqlite3_finalize(connection->statements[table].one_row);
        sqlite3_finalize(connection->statements[table].many_rows);
        sqlite3_finalize(connection->statements[table].fetch);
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
    SP_TRY(end_raw_writing(connection));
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

static struct sp_error *prepare_built(struct sp_connection *connection, struct sp_buffer *sql,
                                      sqlite3_stmt **statement)
{
    const char *text = sp_buffer_string(sql);
    SP_TRY_ALLOC(text);
    return prepare(connection, &text, statement);
}

static struct sp_error *prepare_insert(struct sp_connection *connection,
                                       const struct sp_table_definition *table, size_t row_count,
                                       sqlite3_stmt **statement)
{
    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    sp_buffer_printf(&sql, "%s INTO %s (%s", table->verb, table->name, table->columns[0].name);
    for (size_t i = 1; i < table->column_count; i++)
        sp_buffer_printf(&sql, ",%s", table->columns[i].name);
    for (size_t row = 0; row < row_count; row++) {
        sp_buffer_text(&sql, row == 0 ? ") VALUES (?" : "),(?");
        for (size_t i = 1; i < table->column_count; i++)
            sp_buffer_text(&sql, ",?");
    }
    sp_buffer_printf(&sql, ")%s", table->on_conflict);
    return prepare_built(connection, &sql, statement);
}

static int bind_column(sqlite3_stmt *statement, int index, const void *row,
                       const struct sp_column_definition *column)
{
    if (column->type == SP_COLUMN_TEXT)
        return sqlite3_bind_text(statement, index, *sp_text_in(row, column), -1, SQLITE_STATIC);
    if (column->type == SP_COLUMN_BLOB) {
        const struct sp_bytes *blob = sp_blob_in(row, column);
        return sqlite3_bind_blob64(statement, index, blob->data, blob->size, SQLITE_STATIC);
    }
    int64_t value = *sp_integer_in(row, column);
    if (value == SP_NULL)
        return sqlite3_bind_null(statement, index);
    return sqlite3_bind_int64(statement, index, value);
}

/* The statement is one for this many rows. */
static struct sp_error *insert_rows(struct sp_connection *connection,
                                    const struct sp_table_definition *table, const char *rows,
                                    size_t row_count, sqlite3_stmt **statement)
{
    if (!*statement)
        SP_TRY(prepare_insert(connection, table, row_count, statement));
    int index = 1;
    for (size_t row = 0; row < row_count; row++) {
        for (size_t i = 0; i < table->column_count; i++) {
            int result =
                bind_column(*statement, index, rows + row * table->row_size, &table->columns[i]);
            if (result != SQLITE_OK)
                return sp_connection_check(connection, result);
            index++;
        }
    }
    SP_TRY(sp_connection_check(connection, sqlite3_step(*statement)));
    sqlite3_reset(*statement);
    return NULL;
}

struct sp_error *sp_connection_insert(struct sp_connection *connection, enum sp_store_table table,
                                      const void *rows, size_t row_count)
{
    const struct sp_table_definition *definition = &sp_table_definitions[table];
    SP_TRY(end_raw_writing(connection));
    size_t done = 0;
    for (; row_count - done >= ROWS_AT_ONCE; done += ROWS_AT_ONCE)
        SP_TRY(insert_rows(connection, definition, (const char *)rows + done * definition->row_size,
                           ROWS_AT_ONCE, &connection->statements[table].many_rows));
    for (; done < row_count; done++)
        SP_TRY(insert_rows(connection, definition, (const char *)rows + done * definition->row_size,
                           1, &connection->statements[table].one_row));
    return NULL;
}

static struct sp_error *prepare_select(struct sp_connection *connection,
                                       const struct sp_table_definition *table, const char *clauses,
                                       sqlite3_stmt **statement)
{
    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    for (size_t i = 0; i < table->column_count; i++)
        sp_buffer_printf(&sql, "%s %s.%s", i == 0 ? "SELECT" : ",", table->name,
                         table->columns[i].name);
    sp_buffer_printf(&sql, " FROM %s %s", table->name, clauses);
    return prepare_built(connection, &sql, statement);
}

static struct sp_error *read_column(sqlite3_stmt *statement, int index, void *row,
                                    const struct sp_column_definition *column)
{
    bool is_null = sqlite3_column_type(statement, index) == SQLITE_NULL;
    if (column->type == SP_COLUMN_INTEGER) {
        *sp_integer_in(row, column) = is_null ? SP_NULL : sqlite3_column_int64(statement, index);
    } else if (column->type == SP_COLUMN_TEXT) {
        const char *text = (const char *)sqlite3_column_text(statement, index);
        SP_TRY_ALLOC(text || is_null);
        *sp_text_in(row, column) = text;
    } else {
        struct sp_bytes *blob = sp_blob_in(row, column);
        blob->data = sqlite3_column_blob(statement, index);
        blob->size = (size_t)sqlite3_column_bytes(statement, index);
        SP_TRY_ALLOC(blob->data || !blob->size);
    }
    return NULL;
}

static struct sp_error *visit_rows(struct sp_connection *connection,
                                   const struct sp_table_definition *table, sqlite3_stmt *statement,
                                   sp_stored_row_visitor *visit, void *context)
{
    SP_AUTO_FREE void *row = malloc(table->row_size);
    SP_TRY_ALLOC(row);
    for (;;) {
        int result = sqlite3_step(statement);
        if (result != SQLITE_ROW)
            return sp_connection_check(connection, result);
        for (size_t i = 0; i < table->column_count; i++)
            SP_TRY(read_column(statement, (int)i, row, &table->columns[i]));
        SP_TRY(visit(context, row));
    }
}

struct sp_error *sp_connection_select(struct sp_connection *connection, enum sp_store_table table,
                                      const char *clauses, struct sp_sql_parameters parameters,
                                      sp_stored_row_visitor *visit, void *context)
{
    const struct sp_table_definition *definition = &sp_table_definitions[table];
    SP_AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;
    SP_TRY(prepare_select(connection, definition, clauses, &statement));
    bind_parameters(statement, parameters);
    return visit_rows(connection, definition, statement, visit, context);
}

struct sp_error *sp_connection_fetch(struct sp_connection *connection, enum sp_store_table table,
                                     int64_t id, sp_stored_row_visitor *visit, void *context)
{
    const struct sp_table_definition *definition = &sp_table_definitions[table];
    sqlite3_stmt **statement = &connection->statements[table].fetch;
    SP_TRY(end_raw_writing(connection));
    if (!*statement)
        SP_TRY(prepare_select(connection, definition, "WHERE rowid = ?1", statement));
    sqlite3_bind_int64(*statement, 1, id);
    struct sp_error *error = visit_rows(connection, definition, *statement, visit, context);
    sqlite3_reset(*statement);
    return error;
}
