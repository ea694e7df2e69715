#include "analyze/query/script.h"

#include <ctype.h>
#include <errno.h>

#include "analyze/query/script_guard.h"
#include "formats/base/arena.h"
#include "formats/base/text.h"

enum {
    QUOTED_BEFORE = 60,
    QUOTED_AFTER = 30
};

/* NOLINTNEXTLINE(readability-redundant-declaration): SQLite has it only from 3.38 */
__attribute__((weak)) int sqlite3_error_offset(sqlite3 *db);

struct execution {
    const struct sp_database *database;
    const struct sp_script *script;
    struct sp_result_visitor *visitor;
    const char *start; /* of the current statement */
    struct sp_script_guard guard;
};

static const char *skip_blanks(const char *at)
{
    for (;;) {
        at += strspn(at, " \t\r\n\f;");
        if (sp_starts_with(at, "--"))
            at += strcspn(at, "\n");
        else if (sp_starts_with(at, "/*") && strstr(at + 2, "*/"))
            at = strstr(at + 2, "*/") + 2;
        else
            return at;
    }
}

static const char *find_word(const char *text, const char *word)
{
    for (const char *at = text; *word && (at = strstr(at, word)); at++)
        if ((at == text || !sp_is_word_character(at[-1])) &&
            !sp_is_word_character(at[strlen(word)]))
            return at;
    return NULL;
}

/* SQLite gives no offset for some errors, but then often ends the message with the name at fault.
 */
static const char *place_of_error(const struct execution *execution, const char *message)
{
    int offset = -1;
    if (sqlite3_error_offset)
        offset = sqlite3_error_offset(execution->database->connection);
    if (offset >= 0 && (size_t)offset <= strlen(execution->start))
        return execution->start + offset;
    if (strcmp(message, "incomplete input") == 0) {
        const char *end = execution->start + strlen(execution->start);
        while (end > execution->start && isspace((uint8_t)end[-1]))
            end--;
        return end;
    }
    const char *name = strstr(message, ": ");
    if (!name)
        return execution->start;
    return find_word(execution->start, name + 2) ?: execution->start;
}

static size_t count_characters(const char *from, const char *to)
{
    size_t count = 0;
    for (; from < to; from++)
        count += (*from & 0xc0) != 0x80;
    return count;
}

static void quote_line(struct sp_buffer *out, const char *line, const char *place)
{
    const char *from = place - line > QUOTED_BEFORE ? place - QUOTED_BEFORE : line;
    const char *to = place + SP_MIN(strcspn(place, "\r\n"),
                                    QUOTED_AFTER + (size_t)(QUOTED_BEFORE - (place - from)));
    while (from < place && (*from & 0xc0) == 0x80)
        from++;
    while ((*to & 0xc0) == 0x80)
        to++;
    sp_buffer_text(out, "\n  ");
    for (const char *at = from; at < to; at++)
        sp_buffer_byte(out, *at == '\t' ? ' ' : (uint8_t)*at);
    sp_buffer_printf(out, "\n  %*s^", (int)count_characters(from, place), "");
}

static struct sp_error *append_name(void *out, sqlite3_stmt *row)
{
    sp_buffer_printf(out, " %s", (const char *)sqlite3_column_text(row, 0) ?: "");
    return NULL;
}

static struct sp_error *append_advice(const struct execution *execution, struct sp_buffer *out,
                                      const char *message)
{
    if (*execution->start == '.')
        sp_buffer_text(out, "\nThis is a command of the sqlite3 shell; use --format and --param.");
    if (sp_starts_with(message, "no such column"))
        sp_buffer_text(out, "\nPRAGMA table_info(VIEW) lists a view's columns.");
    if (!sp_starts_with(message, "no such table"))
        return NULL;
    sp_buffer_text(out, "\nThe views are:");
    return sp_database_each_row(execution->database,
                                "SELECT name FROM sqlite_temp_master "
                                "WHERE type = 'view' AND name NOT GLOB '_*'",
                                append_name, out);
}

static struct sp_error *failure(const struct execution *execution)
{
    sqlite3 *connection = execution->database->connection;
    int code = sqlite3_errcode(connection);
    if (code == SQLITE_NOMEM || code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return sp_database_error(execution->database);
    SP_AUTO_FREE char *message = strdup(sqlite3_errmsg(connection));
    SP_TRY_ALLOC(message);
    bool writes =
        code == SQLITE_AUTH || code == SQLITE_READONLY || sp_starts_with(message, "cannot modify");

    const char *cause = message;
    if (execution->guard.drops_standard_object)
        cause = "the standard views cannot be dropped; give yours another name";
    else if (execution->guard.runs_files_definition)
        cause = "the file's own definitions of the standard views are not run; leave out 'main.'";
    else if (writes)
        cause = "query is read-only: it runs SELECT, CREATE TEMP and pragmas that only read";

    const char *place = place_of_error(execution, message), *line = execution->script->text;
    size_t line_number = 1;
    for (const char *end; (end = memchr(line, '\n', (size_t)(place - line))); line = end + 1)
        line_number++;
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_printf(&text, "%s:%zu:%zu: %s", execution->script->name, line_number,
                     count_characters(line, place) + 1, cause);
    quote_line(&text, line, place);
    SP_TRY(append_advice(execution, &text, message));
    SP_TRY_ALLOC(sp_buffer_string(&text));
    return sp_error_new("%s", text.data);
}

static int bind_value(sqlite3_stmt *statement, int index, const char *value)
{
    char *end;
    if (*value && !value[strspn(value, "-0123456789.")]) {
        errno = 0;
        int64_t integer = strtoll(value, &end, 10);
        if (!*end && !errno)
            return sqlite3_bind_int64(statement, index, integer);
        double real = strtod(value, &end);
        if (!*end && !errno)
            return sqlite3_bind_double(statement, index, real);
    }
    return sqlite3_bind_text(statement, index, value, -1, SQLITE_STATIC);
}

static struct sp_error *bind_parameters(const struct execution *execution, sqlite3_stmt *statement)
{
    const struct sp_script *script = execution->script;
    for (int index = 1; index <= sqlite3_bind_parameter_count(statement); index++) {
        const char *name = sqlite3_bind_parameter_name(statement, index);
        for (size_t i = 0; name && i < script->parameter_count; i++) {
            const char *given = script->parameters[i], *rest = given + strcspn(given, "=");
            if (sp_starts_with(given, name + 1) && rest == given + strlen(name + 1) &&
                bind_value(statement, index, rest + 1) != SQLITE_OK)
                return sp_database_error(execution->database);
        }
    }
    return NULL;
}

/* A mistyped name must not silently leave a default in force. */
static struct sp_error *check_parameters(const struct sp_script *script)
{
    for (size_t i = 0; i < script->parameter_count; i++) {
        SP_AUTO_FREE char *name =
            strndup(script->parameters[i], strcspn(script->parameters[i], "="));
        SP_TRY_ALLOC(name);
        const char *at = find_word(script->text, name);
        while (at && !(at > script->text && strchr(":@$", at[-1])))
            at = find_word(at + strlen(name), name);
        if (!at)
            return sp_error_usage("%s has no parameter :%s", script->name, name);
    }
    return NULL;
}

static struct sp_error *read_value(sqlite3_stmt *row, int column, struct sp_arena *blobs,
                                   struct sp_value *value)
{
    int type = sqlite3_column_type(row, column);
    *value = (struct sp_value){0};
    if (type == SQLITE_INTEGER) {
        *value = sp_integer_value(sqlite3_column_int64(row, column));
    } else if (type == SQLITE_FLOAT) {
        *value = sp_real_value(sqlite3_column_double(row, column));
    } else if (type == SQLITE_TEXT) {
        value->type = SP_VALUE_TEXT;
        value->text = (const char *)sqlite3_column_text(row, column);
        SP_TRY_ALLOC(value->text);
        value->size = (size_t)sqlite3_column_bytes(row, column);
    } else if (type == SQLITE_BLOB) {
        size_t size = (size_t)sqlite3_column_bytes(row, column);
        const uint8_t *bytes = sqlite3_column_blob(row, column);
        char *digits = sp_arena_allocate(blobs, 2 * size + 1);
        SP_TRY_ALLOC(digits && (bytes || !size));
        sp_format_hex(digits, bytes, size);
        *value = sp_text_value(digits);
    }
    return NULL;
}

static struct sp_error *run_statement(const struct execution *execution, sqlite3_stmt *statement)
{
    struct sp_result_visitor *visitor = execution->visitor;
    SP_TRY(bind_parameters(execution, statement));
    int result = sqlite3_step(statement), count = sqlite3_column_count(statement);
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        return failure(execution);
    if (!count)
        return NULL;
    SP_AUTO_FREE const char **names = calloc((size_t)count, sizeof *names);
    SP_AUTO_FREE struct sp_value *values = calloc((size_t)count, sizeof *values);
    SP_TRY_ALLOC(names && values);
    for (int i = 0; i < count; i++) {
        names[i] = sqlite3_column_name(statement, i);
        SP_TRY_ALLOC(names[i]);
    }
    SP_TRY(visitor->begin(visitor, names, (size_t)count));
    for (; result == SQLITE_ROW; result = sqlite3_step(statement)) {
        SP_AUTO_ARENA struct sp_arena blobs = {0};
        for (int i = 0; i < count; i++)
            SP_TRY(read_value(statement, i, &blobs, &values[i]));
        SP_TRY(visitor->row(visitor, values));
    }
    if (result != SQLITE_DONE)
        return failure(execution);
    return visitor->end(visitor);
}

static struct sp_error *run_statements(struct execution *execution)
{
    const char *rest = skip_blanks(execution->script->text);
    if (!*rest)
        return sp_error_new("%s holds no statement", execution->script->name);
    for (; *rest; rest = skip_blanks(rest)) {
        SP_AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;
        execution->start = rest;
        execution->guard = (struct sp_script_guard){.script = execution->script->text};
        if (sqlite3_prepare_v2(execution->database->connection, rest, -1, &statement, &rest) !=
            SQLITE_OK)
            return failure(execution);
        if (statement)
            SP_TRY(run_statement(execution, statement));
        const char *substitute = execution->guard.substitute;
        if (substitute && sqlite3_exec(execution->database->connection, substitute, NULL, NULL,
                                       NULL) != SQLITE_OK)
            return failure(execution);
    }
    return NULL;
}

struct sp_error *sp_run_script(const struct sp_database *database, const struct sp_script *script,
                               struct sp_result_visitor *visitor)
{
    SP_TRY(check_parameters(script));
    struct execution execution = {.database = database, .script = script, .visitor = visitor};
    if (sqlite3_set_authorizer(database->connection, sp_authorize_script, &execution.guard) !=
        SQLITE_OK)
        return sp_database_error(database);
    struct sp_error *error = run_statements(&execution);
    sqlite3_set_authorizer(database->connection, NULL, NULL);
    return error;
}
