#include "analyze/store/earlier.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>

#include "analyze/store/sqlite_file.h"
#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "schema/schema.h"

bool sp_holds_nothing(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? !status.st_size : errno == ENOENT;
}

static struct sp_error *not_ours(const char *path)
{
    return sp_error_bad_data("%s is not a spoolprof database", path);
}

static struct sp_error *open_earlier(struct sp_connection *connection, const char *path)
{
    static const char magic[] = "SQLite format 3";
    char start[sizeof magic] = "";
    size_t got;
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, path, NULL);
    if (fd < 0)
        return sp_error_os(errno, "cannot read %s", path);
    SP_TRY(sp_read_at(fd, start, sizeof start, 0, &got, path));
    close(SP_TAKE_FD(fd));
    if (got > 0 && memcmp(start, magic, sizeof magic) != 0)
        return not_ours(path);
    return sp_error_context(sp_connection_open(connection, path), "%s", path);
}

static struct sp_error *check_ours(struct sp_connection *connection, const char *path)
{
    int64_t application, version;
    SP_TRY(sp_error_context(sp_connection_run(connection, "PRAGMA application_id", 0, &application),
                            "%s", path));
    if (application != SP_APPLICATION_ID)
        return not_ours(path);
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

static struct sp_error *find_reason_to_keep(struct sp_connection *connection, const char *path)
{
    int64_t runs, foreign_objects;
    SP_TRY(check_ours(connection, path));
    SP_TRY(sp_error_context(sp_connection_run(connection, "SELECT count(*) FROM _runs", 0, &runs),
                            "%s", path));
    if (runs > 1)
        return sp_error_bad_data("%s holds %" PRId64 " runs; add to them with --append", path,
                                 runs);
    SP_TRY(count_foreign_objects(connection, &foreign_objects));
    if (foreign_objects)
        return sp_error_bad_data("%s has tables or views of your own; add to it with --append",
                                 path);
    return NULL;
}

struct sp_error *sp_earlier_check_appendable(const char *path)
{
    SP_AUTO_CONNECTION struct sp_connection connection = {0};
    SP_TRY(open_earlier(&connection, path));
    return check_ours(&connection, path);
}

/* `connection` is opened if it is closed and is needed. */
static struct sp_error *check_policy(struct sp_connection *connection, const char *path,
                                     enum sp_replace_policy policy)
{
    if (policy == SP_REPLACE_ANYTHING || sp_holds_nothing(path))
        return NULL;
    if (policy == SP_REPLACE_NOTHING)
        return sp_error_new("another program has made %s meanwhile; try again", path);
    struct sp_error *error = NULL;
    if (!connection->handle)
        error = open_earlier(connection, path);
    if (!error)
        error = find_reason_to_keep(connection, path);
    if (error && error->kind == SP_ERROR_BAD_DATA)
        return sp_error_remedy(error, "replace it with --force, or choose another --db");
    return error;
}

struct sp_error *sp_earlier_check_replaceable(const char *path, enum sp_replace_policy policy)
{
    SP_TRY(sp_check_side_files(path));
    SP_AUTO_CONNECTION struct sp_connection connection = {0};
    return check_policy(&connection, path, policy);
}

/* The kernel grants a write lease only on a file that nobody else has open. Whoever opens it then
 * waits until the lease ends. Returns -1 without one, as on a network file system. */
static int take_lease(const char *path)
{
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, path, NULL);
    /* The holder is told of those who wait by a signal. Unlike SIGIO, this one is ignored. */
    if (fd < 0 || fcntl(fd, F_SETSIG, SIGURG) != 0 || fcntl(fd, F_SETLEASE, F_WRLCK) != 0)
        return -1;
    return SP_TAKE_FD(fd);
}

/* The lock outlasts its transaction. Leaving WAL mode moves the log into the file. */
static struct sp_error *try_to_lock(struct sp_connection *connection, const char *path)
{
    SP_TRY(open_earlier(connection, path));
    const char *sql = "BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE; COMMIT;"
                      "PRAGMA journal_mode = DELETE";
    /* A write transaction would give an empty file its first page. */
    if (sp_holds_nothing(path))
        sql = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA user_version";
    return sp_error_context(sp_connection_run(connection, sql, 0, NULL), "%s", path);
}

/* SQLite does not wait for the other clients of a database in WAL mode to close it. */
static struct sp_error *lock_earlier(struct sp_connection *connection, const char *path)
{
    enum {
        RETRY_MS = 50
    };
    uint64_t end_ns = sp_clock_ns(CLOCK_MONOTONIC) + SP_LOCK_WAIT_SECONDS * SP_NS_PER_SECOND;
    for (;;) {
        struct sp_error *error = try_to_lock(connection, path);
        if (!error || (sqlite3_errcode(connection->handle) & 0xff) != SQLITE_BUSY ||
            sp_clock_ns(CLOCK_MONOTONIC) >= end_ns)
            return error;
        sp_error_destroy(error);
        sp_connection_close(connection);
        sqlite3_sleep(RETRY_MS);
    }
}

/* SQLite would apply a log or a journal to whatever file is renamed to `path`. */
static struct sp_error *check_nothing_beside(const char *path)
{
    SP_TRY(sp_check_side_files(path));
    struct sp_side_files beside = sp_find_side_files(path);
    if (!beside.log_has_changes && !beside.journal_has_changes)
        return NULL;
    return sp_error_new("%s-%s holds changes to an earlier %s; close the program that has that "
                        "open, or choose another --db",
                        path, beside.log_has_changes ? "wal" : "journal", path);
}

static struct sp_error *name_beside(const char *path, const char *suffix, struct sp_buffer *name)
{
    sp_buffer_printf(name, "%s%s", path, suffix);
    SP_TRY_ALLOC(sp_buffer_string(name));
    return NULL;
}

struct sp_error *sp_replacement_begin(struct sp_replacement *replacement, const char *path,
                                      enum sp_replace_policy policy)
{
    SP_AUTO_BUFFER struct sp_buffer name = {0};
    SP_TRY(sp_earlier_check_replaceable(path, policy));
    if (access(path, F_OK) != 0) {
        /* As SQLite does: a journal can only undo, and its database is gone. */
        SP_TRY(name_beside(path, "-journal", &name));
        unlink(sp_buffer_string(&name));
        return check_nothing_beside(path);
    }
    SP_TRY(name_beside(path, SP_BACKUP_SUFFIX, &name));
    SP_TRY(check_nothing_beside(sp_buffer_string(&name)));

    struct sp_side_files beside = sp_find_side_files(path);
    if (!beside.has_log && !beside.has_journal)
        replacement->lease_fd = take_lease(path);
    if (replacement->lease_fd >= 0)
        return NULL;
    SP_AUTO(sp_error_destroy) struct sp_error *error = lock_earlier(&replacement->locked, path);
    if (!error)
        return check_policy(&replacement->locked, path, policy);
    if (error->kind != SP_ERROR_BAD_DATA && error->errnum != EACCES)
        return SP_TAKE(error);
    /* It is nothing that SQLite can write. */
    sp_connection_close(&replacement->locked);
    return check_nothing_beside(path);
}

static struct sp_error *copy_database(struct sp_connection *from, struct sp_connection *to,
                                      const char *name)
{
    return sp_error_context(sp_connection_check(to, sp_sqlite_copy(from->handle, to->handle)), "%s",
                            name);
}

static struct sp_error *copy_to_backup(struct sp_connection *earlier, const char *path)
{
    SP_AUTO_BUFFER struct sp_buffer name = {0};
    SP_TRY(name_beside(path, SP_BACKUP_SUFFIX, &name));
    const char *backup_path = sp_buffer_string(&name);
    /* So that it is not followed if it is a link, and does not pass on its mode. */
    if (unlink(backup_path) != 0 && errno != ENOENT)
        return sp_error_os(errno, "cannot keep %s as %s", path, backup_path);
    SP_AUTO(sp_staged_file_destroy) struct sp_staged_file *backup = NULL;
    SP_TRY(sp_staged_file_create(backup_path, 0600, &backup));
    if (!backup->staging_path)
        return sp_error_os(EEXIST, "cannot keep %s as %s", path, backup_path);
    SP_AUTO_CONNECTION struct sp_connection copy = {0};
    SP_TRY(sp_connection_open_staged(&copy, backup->staging_path));
    SP_TRY(copy_database(earlier, &copy, backup_path));
    SP_TRY(sp_staged_file_copy_access(backup, path));
    return sp_staged_file_publish(backup, false);
}

struct sp_error *sp_replacement_finish(struct sp_replacement *replacement,
                                       struct sp_staged_file *new)
{
    if (!replacement->locked.handle)
        return sp_staged_file_publish(new, true);
    if (!sp_holds_nothing(new->path))
        SP_TRY(copy_to_backup(&replacement->locked, new->path));
    SP_AUTO_CONNECTION struct sp_connection source = {0};
    SP_TRY(sp_connection_open(&source, new->staging_path));
    /* The lock now ends with the copy, whose commit is one step: the removal of its journal. */
    SP_TRY(sp_connection_run(&replacement->locked, "PRAGMA locking_mode = NORMAL", 0, NULL));
    replacement->locked.uncommitted = true;
    SP_TRY(copy_database(&source, &replacement->locked, new->path));
    replacement->locked.uncommitted = false;
    return NULL;
}

void sp_replacement_free(struct sp_replacement *replacement)
{
    sp_connection_close(&replacement->locked);
    if (replacement->lease_fd >= 0)
        close(SP_TAKE_FD(replacement->lease_fd));
}
