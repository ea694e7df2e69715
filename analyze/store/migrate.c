#include "analyze/store/migrate.h"

#include <assert.h>
#include <string.h>

#include "formats/base/cleanup.h"
#include "schema/migrations.h"

SP_DEFINE_AUTO(sqlite3_stmt, sqlite3_finalize)
SP_DEFINE_AUTO(char, sqlite3_free)

#define TRY_SQLITE(call)                                                                           \
    do {                                                                                           \
        int result_ = (call);                                                                      \
        if (result_ != SQLITE_OK)                                                                  \
            return result_;                                                                        \
    } while (0)

/* Takes over `sql`, which is NULL if SQLite had no memory for it. */
static int run(sqlite3 *handle, char *sql)
{
    SP_AUTO(sqlite3_free) char *owned = sql;
    return owned ? sqlite3_exec(handle, owned, NULL, NULL, NULL) : SQLITE_NOMEM;
}

/* The nth of all steps that follow `version`, or NULL. */
static const struct sp_migration_step *step_after(int version, size_t n)
{
    assert(version >= 1 && version <= SP_SCHEMA_VERSION);
    for (; version < SP_SCHEMA_VERSION; version++) {
        for (const struct sp_migration_step *step = sp_migrations[version - 1].steps; step->table;
             step++) {
            if (n == 0)
                return step;
            n--;
        }
    }
    return NULL;
}

static int apply_step(sqlite3 *handle, const char *schema, const struct sp_migration_step *step)
{
    switch (step->kind) {
    case SP_STEP_ADD_TABLE:
        return run(handle,
                   sqlite3_mprintf("CREATE TABLE %s.%s %s", schema, step->table, step->definition));
    case SP_STEP_ADD_COLUMN:
        return run(handle, sqlite3_mprintf("ALTER TABLE %s.%s ADD COLUMN %s %s", schema,
                                           step->table, step->column, step->definition));
    case SP_STEP_CHANGE_COLUMN:
        return run(handle, sqlite3_mprintf("UPDATE %s.%s SET %s = %s WHERE %s", schema, step->table,
                                           step->column, step->value, step->condition));
    }
    return SQLITE_MISUSE;
}

/* A view takes the user's triggers with it when it is dropped. */
static int drop_views_saving_triggers(sqlite3 *handle, const char *const *views)
{
    TRY_SQLITE(sqlite3_exec(handle, "CREATE TEMP TABLE saved_triggers (sql)", NULL, NULL, NULL));
    for (; *views; views++) {
        TRY_SQLITE(run(handle, sqlite3_mprintf("INSERT INTO temp.saved_triggers"
                                               " SELECT sql FROM main.sqlite_master"
                                               " WHERE type = 'trigger' AND lower(tbl_name) = %Q;"
                                               "DROP VIEW IF EXISTS main.%s",
                                               *views, *views)));
    }
    return SQLITE_OK;
}

/* The text is the file's, so only its first statement runs: the one that SQLite has parsed. */
static int restore_triggers(sqlite3 *handle)
{
    SP_AUTO(sqlite3_finalize) sqlite3_stmt *saved = NULL;
    TRY_SQLITE(sqlite3_prepare_v2(handle, "SELECT sql FROM temp.saved_triggers", -1, &saved, NULL));
    while (sqlite3_step(saved) == SQLITE_ROW) {
        const char *sql = (const char *)sqlite3_column_text(saved, 0);
        if (!sql)
            return SQLITE_NOMEM;
        sqlite3_stmt *creation;
        TRY_SQLITE(sqlite3_prepare_v2(handle, sql, -1, &creation, NULL));
        sqlite3_step(creation);
        TRY_SQLITE(sqlite3_finalize(creation));
    }
    return sqlite3_reset(saved);
}

int sp_migrate_file(sqlite3 *handle, int version)
{
    if (version == SP_SCHEMA_VERSION)
        return SQLITE_OK;
    TRY_SQLITE(drop_views_saving_triggers(handle, sp_migrations[version - 1].old_views));
    for (size_t i = 0; step_after(version, i); i++)
        TRY_SQLITE(apply_step(handle, "main", step_after(version, i)));
    TRY_SQLITE(sqlite3_exec(handle, sp_schema_views, NULL, NULL, NULL));
    TRY_SQLITE(restore_triggers(handle));
    return run(handle, sqlite3_mprintf("DROP TABLE temp.saved_triggers; PRAGMA user_version = %d",
                                       SP_SCHEMA_VERSION));
}

/* Replaces `*select` by one that gives its rows as they would be after the step. */
static int wrap_select(sqlite3 *handle, const struct sp_migration_step *step, char **select)
{
    SP_AUTO(sqlite3_finalize) sqlite3_stmt *before = NULL;
    TRY_SQLITE(sqlite3_prepare_v2(handle, *select, -1, &before, NULL));
    sqlite3_str *after = sqlite3_str_new(handle);
    for (int i = 0; i < sqlite3_column_count(before); i++) {
        const char *column = sqlite3_column_name(before, i);
        if (!column) {
            sqlite3_free(sqlite3_str_finish(after));
            return SQLITE_NOMEM;
        }
        sqlite3_str_appendall(after, i == 0 ? "SELECT " : ", ");
        if (step->kind == SP_STEP_CHANGE_COLUMN && strcmp(column, step->column) == 0)
            sqlite3_str_appendf(after, "CASE WHEN %s THEN %s ELSE %s END AS ", step->condition,
                                step->value, column);
        sqlite3_str_appendf(after, "\"%w\"", column);
    }
    if (step->kind == SP_STEP_ADD_COLUMN)
        sqlite3_str_appendf(after, ", %s AS %s", step->value, step->column);
    sqlite3_str_appendf(after, " FROM (%s)", *select);
    sqlite3_free(*select);
    *select = sqlite3_str_finish(after);
    return *select ? SQLITE_OK : SQLITE_NOMEM;
}

static const struct sp_migration_step *first_step_for(int version, const char *table)
{
    size_t i = 0;
    while (strcmp(step_after(version, i)->table, table) != 0)
        i++;
    return step_after(version, i);
}

static int hide_table(sqlite3 *handle, int version, const char *table)
{
    SP_AUTO(sqlite3_free) char *select = sqlite3_mprintf("SELECT * FROM main.%s", table);
    if (!select)
        return SQLITE_NOMEM;
    for (size_t i = 0; step_after(version, i); i++) {
        if (strcmp(step_after(version, i)->table, table) == 0)
            TRY_SQLITE(wrap_select(handle, step_after(version, i), &select));
    }
    return run(handle, sqlite3_mprintf("CREATE TEMP VIEW %s AS %s", table, select));
}

bool sp_version_has_table(int version, const char *table)
{
    for (size_t i = 0; step_after(version, i); i++) {
        const struct sp_migration_step *step = step_after(version, i);
        if (step->kind == SP_STEP_ADD_TABLE && strcmp(step->table, table) == 0)
            return false;
    }
    return true;
}

int sp_migrate_for_reading(sqlite3 *handle, int version)
{
    for (size_t i = 0; step_after(version, i); i++) {
        const struct sp_migration_step *step = step_after(version, i);
        if (!sp_version_has_table(version, step->table))
            TRY_SQLITE(apply_step(handle, "temp", step));
        else if (step == first_step_for(version, step->table))
            TRY_SQLITE(hide_table(handle, version, step->table));
    }
    return SQLITE_OK;
}
