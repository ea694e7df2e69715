#include "analyze/store/earlier.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "analyze/store/connection.h"
#include "formats/base/file.h"
#include "schema/schema.h"

enum {
    BUSY_TIMEOUT_MS = 5000
};

static bool holds_nothing(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? !status.st_size : errno == ENOENT;
}

static struct sp_error *open_ours(struct sp_connection *connection, const char *path)
{
    static const char magic[] = "SQLite format 3";
    char start[sizeof magic] = "";
    size_t got;
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, path, NULL);
    if (fd < 0)
        return sp_error_os(errno, "cannot read %s", path);
    SP_TRY(sp_read_at(fd, start, sizeof start, 0, &got, path));
    close(SP_TAKE_FD(fd));

    int64_t application = 0, version;
    if (memcmp(start, magic, sizeof magic) == 0) {
        SP_TRY(sp_error_context(sp_connection_open(connection, path, SQLITE_OPEN_READONLY), "%s",
                                path));
        sqlite3_busy_timeout(connection->handle, BUSY_TIMEOUT_MS);
        SP_TRY(sp_error_context(
            sp_connection_run(connection, "PRAGMA application_id", 0, &application), "%s", path));
    }
    if (application != SP_APPLICATION_ID)
        return sp_error_bad_data("%s is not a spoolprof database", path);
    SP_TRY(sp_connection_run(connection, "PRAGMA user_version", 0, &version));
    if (version > SP_SCHEMA_VERSION)
        return sp_error_bad_data("%s has schema version %" PRId64 ", newer than the %d that this "
                                 "program writes",
                                 path, version, SP_SCHEMA_VERSION);
    return NULL;
}

/* Our objects are those that the schema's files create. */
static struct sp_error *count_foreign_objects(struct sp_connection *connection, int64_t *count)
{
    SP_AUTO_BUFFER struct sp_buffer names = {0};
    sp_buffer_text(&names, "SELECT count(*) FROM sqlite_master WHERE name NOT LIKE 'sqlite%' AND "
                           "name NOT IN (''");
    const char *const files[] = {sp_schema_tables, sp_schema_views, sp_schema_indexes};
    for (size_t i = 0; i < SP_COUNT_OF(files); i++) {
        for (const char *at = files[i]; (at = strstr(at, "CREATE "));) {
            at += strcspn(at, "_abcdefghijklmnopqrstuvwxyz");
            sp_buffer_printf(&names, ",'%.*s'", (int)strcspn(at, " ("), at);
        }
    }
    sp_buffer_byte(&names, ')');
    SP_TRY_ALLOC(sp_buffer_string(&names));
    return sp_connection_run(connection, sp_buffer_string(&names), 0, count);
}

static struct sp_error *find_reason_to_keep(const char *path)
{
    SP_AUTO_CONNECTION struct sp_connection connection = {0};
    int64_t runs, foreign_objects;
    SP_TRY(open_ours(&connection, path));
    SP_TRY(sp_error_context(sp_connection_run(&connection, "SELECT count(*) FROM _runs", 0, &runs),
                            "%s", path));
    if (runs > 1)
        return sp_error_new("%s holds %" PRId64 " runs; add to them with --append", path, runs);
    SP_TRY(count_foreign_objects(&connection, &foreign_objects));
    return foreign_objects
               ? sp_error_new("%s has tables or views of your own; add to it with --append", path)
               : NULL;
}

struct sp_error *sp_earlier_check_replaceable(const char *path)
{
    return holds_nothing(path) ? NULL
                               : sp_error_remedy(find_reason_to_keep(path),
                                                 "replace it with --force, or choose another --db");
}

struct sp_error *sp_earlier_copy(const char *path, const char *copy_path)
{
    if (holds_nothing(path))
        return NULL;
    SP_AUTO_CONNECTION struct sp_connection earlier = {0};
    SP_AUTO_CONNECTION struct sp_connection copy = {0};
    SP_TRY(sp_error_context(open_ours(&earlier, path), "cannot append"));
    SP_TRY(sp_connection_open(&copy, copy_path, SQLITE_OPEN_READWRITE));
    SP_TRY(
        sp_connection_run(&copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF", 0, NULL));
    sqlite3_backup *backup = sqlite3_backup_init(copy.handle, "main", earlier.handle, "main");
    int result = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy.handle);
    int finished = sqlite3_backup_finish(backup);
    return sp_error_context(sp_connection_check(&copy, result == SQLITE_DONE ? finished : result),
                            "cannot copy %s", path);
}

static struct sp_error *find_companion(const char *path, struct sp_buffer *name, bool *found)
{
    static const char *const suffixes[] = {"-wal", "-journal"};
    *found = false;
    for (size_t i = 0; i < SP_COUNT_OF(suffixes) && !*found; i++) {
        name->size = 0;
        sp_buffer_printf(name, "%s%s", path, suffixes[i]);
        SP_TRY_ALLOC(sp_buffer_string(name));
        struct stat status;
        *found = stat(sp_buffer_string(name), &status) == 0 && (status.st_size || i == 0);
    }
    return NULL;
}

struct sp_error *sp_earlier_check_closed(const char *path)
{
    SP_AUTO_BUFFER struct sp_buffer companion = {0};
    bool found;
    SP_TRY(find_companion(path, &companion, &found));
    if (found && !holds_nothing(path)) {
        SP_AUTO_CONNECTION struct sp_connection connection = {0};
        SP_TRY(sp_connection_open(&connection, path, SQLITE_OPEN_READWRITE));
        sp_error_destroy(sp_connection_run(&connection, "PRAGMA user_version", 0, NULL));
        sp_connection_close(&connection);
        SP_TRY(find_companion(path, &companion, &found));
    }
    return found ? sp_error_new("%s is in use, or was left unfinished: %s is beside it; close the "
                                "program that has it open, or remove that file",
                                path, sp_buffer_string(&companion))
                 : NULL;
}
