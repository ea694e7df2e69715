#include "analyze/query/script_guard.h"

#include <string.h>

#include "schema/schema.h"

static bool is_listed(const char *name, const char *const *names)
{
    while (*names && sqlite3_stricmp(name, *names) != 0)
        names++;
    return *names;
}

static bool only_reads(const char *pragma, const char *argument)
{
    static const char *const about_an_object[] = {
        "table_info",  "table_xinfo",     "table_list",  "index_info", "index_list",
        "index_xinfo", "integrity_check", "quick_check", NULL,
    };
    static const char *const unless_set[] = {
        "application_id", "user_version",  "page_count",      "page_size",     "freelist_count",
        "encoding",       "function_list", "compile_options", "database_list", NULL,
    };
    return is_listed(pragma, about_an_object) || (!argument && is_listed(pragma, unless_set));
}

static bool is_created_in(const char *sql, const char *opening, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = strstr(sql, opening); at; at = strstr(at, opening)) {
        at += strlen(opening);
        if (sqlite3_strnicmp(at, name, (int)length) == 0 && at[length] == ' ')
            return true;
    }
    return false;
}

/* Our temporary objects hide the file's own, which a stranger may have defined. */
static bool is_standard(const char *name)
{
    return is_created_in(sp_schema_views, "CREATE VIEW ", name) ||
           is_created_in(sp_schema_tables, "CREATE TABLE ", name);
}

static const char *skip_quotes_and_blanks(const char *at)
{
    return at + strspn(at, "\"'`[] \t\r\n\f");
}

/* SQLite tells an authorizer which view it runs, but not of which schema. */
static bool names_in_main(const char *sql, const char *view)
{
    size_t length = strlen(view);
    for (const char *at = strcasestr(sql, "main"); at; at = strcasestr(at + 1, "main")) {
        const char *dot = skip_quotes_and_blanks(at + strlen("main"));
        if (*dot != '.' || (at > sql && sp_is_word_character(at[-1])))
            continue;
        const char *name = skip_quotes_and_blanks(dot + 1);
        if (sqlite3_strnicmp(name, view, (int)length) == 0 && !sp_is_word_character(name[length]))
            return true;
    }
    return false;
}

static const char *savepoint_for(const char *operation)
{
    if (strcmp(operation, "BEGIN") == 0)
        return "SAVEPOINT script_transaction";
    if (strcmp(operation, "ROLLBACK") == 0)
        return "ROLLBACK TO script_transaction; RELEASE script_transaction";
    return "RELEASE script_transaction";
}

int sp_authorize_script(void *context, int action, const char *first, const char *second,
                        const char *schema, const char *view)
{
    struct sp_script_guard *guard = context;
    bool temporary = schema && strcmp(schema, "temp") == 0, allowed;
    switch (action) {
    case SQLITE_SELECT:
        if (view && is_created_in(sp_schema_views, "CREATE VIEW ", view) &&
            names_in_main(guard->script, view))
            guard->runs_files_definition = true;
        allowed = !guard->runs_files_definition;
        break;
    case SQLITE_READ:
    case SQLITE_RECURSIVE:
    case SQLITE_SAVEPOINT:
        return SQLITE_OK;
    case SQLITE_TRANSACTION:
        guard->substitute = savepoint_for(first);
        return SQLITE_IGNORE;
    case SQLITE_DROP_TEMP_VIEW:
    case SQLITE_DROP_TEMP_TABLE:
        guard->drops_standard_object = is_standard(first);
        allowed = !guard->drops_standard_object;
        break;
    case SQLITE_FUNCTION:
        allowed = !is_listed(second, (const char *[]){"load_extension", "fts3_tokenizer", NULL});
        break;
    case SQLITE_PRAGMA:
        allowed = only_reads(first, second);
        break;
    case SQLITE_UPDATE:
        /* Asked when json_each is first used, though nothing is written. */
        allowed = temporary || strcmp(first, "sqlite_master") == 0;
        break;
    case SQLITE_ATTACH:
    case SQLITE_DETACH:
    case SQLITE_CREATE_VTABLE:
        return SQLITE_DENY;
    default:
        allowed = temporary;
    }
    if (allowed)
        return SQLITE_OK;
    return SQLITE_DENY;
}
