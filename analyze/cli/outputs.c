#include "analyze/cli/outputs.h"

#include <assert.h>
#include <errno.h>

#include "analyze/cli/commands.h"
#include "analyze/cli/output_file.h"
#include "analyze/store/earlier.h"
#include "formats/base/file.h"
#include "formats/base/text.h"

void sp_outputs_free(struct sp_outputs *outputs)
{
    sp_connection_close(&outputs->connection);
    sp_staged_file_destroy(outputs->json);
    sp_staged_file_destroy(outputs->database);
}

static enum sp_replace_policy policy_of(const struct sp_output_request *request)
{
    if (request->append)
        return SP_REPLACE_NOTHING;
    return request->force ? SP_REPLACE_ANYTHING : SP_REPLACE_UNLESS_LOSS;
}

/* Without --db, the database is only a step towards the JSON, and is never published. */
static struct sp_error *stage_scratch_database(struct sp_staged_file **file)
{
    SP_AUTO_BUFFER struct sp_buffer path = {0};
    sp_buffer_printf(&path, "%s/spoolprof-%d-%d", sp_temporary_directory(), (int)getuid(),
                     (int)getpid());
    SP_TRY_ALLOC(sp_buffer_string(&path));
    SP_TRY(sp_staged_file_create(sp_buffer_string(&path), 0600, file));
    if (!(*file)->staging_path || access((*file)->path, F_OK) == 0)
        return sp_error_os(EEXIST, "cannot create %s", (*file)->path);
    return NULL;
}

static struct sp_error *stage_database(const struct sp_output_request *request,
                                       struct sp_outputs *outputs)
{
    struct stat earlier;
    bool exists = stat(request->database, &earlier) == 0;
    if (strcmp(request->database, "-") == 0 || (exists && !S_ISREG(earlier.st_mode)))
        return sp_error_new("--db %s: a database must be a regular file", request->database);
    SP_TRY(sp_staged_file_create(request->database, outputs->mode, &outputs->database));
    if (!outputs->database->staging_path)
        return sp_error_new("--db %s: a database must be a regular file", request->database);
    const char *path = outputs->database->path;
    outputs->in_place = request->append && !sp_holds_nothing(path);
    if (outputs->in_place)
        return sp_error_context(sp_earlier_check_appendable(path), "cannot append");
    SP_TRY(sp_earlier_check_replaceable(path, policy_of(request)));
    return sp_check_backup(path, "database", request->inputs, request->input_count, request->force);
}

struct sp_error *sp_outputs_open(const struct sp_output_request *request,
                                 struct sp_outputs *outputs)
{
    outputs->mode = sp_mode_for_inputs(request->inputs, request->input_count);
    if (request->is_private)
        outputs->mode = S_IRUSR | S_IWUSR;
    if (request->database)
        SP_TRY(stage_database(request, outputs));
    else
        SP_TRY(stage_scratch_database(&outputs->database));
    const char *path = outputs->database->path;
    if (request->json)
        SP_TRY(sp_check_json_name(request->json, path));
    /* The JSON holds the earlier runs too. */
    mode_t json_mode = outputs->mode;
    if (outputs->in_place)
        json_mode &= sp_mode_for_inputs(&path, 1);
    if (request->json)
        SP_TRY(sp_staged_file_create(request->json, json_mode, &outputs->json));
    if (outputs->in_place)
        return sp_error_context(sp_connection_open(&outputs->connection, path), "%s", path);
    return sp_connection_open_staged(&outputs->connection, outputs->database->staging_path);
}

static struct sp_error *publish_json(const struct sp_outputs *outputs)
{
    if (!outputs->json)
        return NULL;
    SP_TRY(sp_staged_file_publish(outputs->json, false));
    sp_notice_if_exposed(outputs->json->path, outputs->mode);
    return NULL;
}

/* A database that anyone may read is so by the umask, and a private input makes it private. Access
 * for a group alone was somebody's choice, and stays. */
static struct sp_error *keep_input_private(const char *path, mode_t input_mode)
{
    static const char *const suffixes[] = {"", "-wal"};
    for (size_t i = 0; i < SP_COUNT_OF(suffixes) && !(input_mode & S_IROTH); i++) {
        SP_AUTO_BUFFER struct sp_buffer name = {0};
        sp_buffer_printf(&name, "%s%s", path, suffixes[i]);
        const char *file = sp_buffer_string(&name);
        SP_TRY_ALLOC(file);
        struct stat status;
        if (stat(file, &status) != 0 || !(status.st_mode & S_IROTH))
            continue;
        /* A group that may write it shares it on purpose. */
        mode_t kept = status.st_mode & S_IWGRP ? S_IRWXU | S_IRWXG : S_IRWXU;
        if (chmod(file, status.st_mode & kept) != 0)
            return sp_error_remedy(
                sp_error_os(errno, "anyone may read %s but not the input, and chmod fails", file),
                "have its owner run chmod o= on it, or run chmod a+r on the input");
        if (i == 0)
            sp_cli_notice("%s is no longer readable by everyone, as the input is not", path);
    }
    return NULL;
}

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};

sigset_t sp_ending_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < SP_COUNT_OF(ending_signals); i++) {
        struct sigaction action;
        if (sigaction(ending_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, ending_signals[i]);
    }
    return signals;
}

static struct sp_error *check_not_interrupted(void)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < SP_COUNT_OF(ending_signals); i++) {
        if (sigismember(&pending, ending_signals[i]))
            return sp_error_new("interrupted");
    }
    return NULL;
}

static struct sp_error *commit_with_json(struct sp_outputs *outputs)
{
    const char *path = outputs->database->path;
    SP_TRY(sp_error_context(sp_connection_prepare_commit(&outputs->connection), "%s", path));
    SP_TRY(check_not_interrupted());
    SP_TRY(publish_json(outputs));
    return sp_error_context(sp_connection_commit(&outputs->connection), "%s", path);
}

/* Death while the file is written would leave a journal that a read-only client cannot apply. So
 * Ctrl-C waits until the change is undone, or complete. */
static struct sp_error *commit_in_place(struct sp_outputs *outputs)
{
    sigset_t ending = sp_ending_signals();
    sigset_t usual;
    sigprocmask(SIG_BLOCK, &ending, &usual);
    struct sp_error *error = commit_with_json(outputs);
    sp_connection_close(&outputs->connection);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    return error;
}

static struct sp_error *publish_new(const struct sp_output_request *request,
                                    struct sp_outputs *outputs)
{
    SP_TRY(sp_connection_commit(&outputs->connection));
    sp_connection_close(&outputs->connection);
    SP_AUTO_REPLACEMENT struct sp_replacement replacement = SP_NO_REPLACEMENT;
    SP_TRY(sp_replacement_begin(&replacement, outputs->database->path, policy_of(request)));
    SP_TRY(publish_json(outputs));
    SP_TRY(sp_replacement_finish(&replacement, outputs->database));
    sp_notice_if_exposed(outputs->database->path, outputs->mode);
    return NULL;
}

struct sp_error *sp_outputs_publish(const struct sp_output_request *request,
                                    struct sp_outputs *outputs, bool has_added)
{
    if (!request->database)
        return publish_json(outputs);
    if (!outputs->in_place)
        return publish_new(request, outputs);
    if (has_added)
        SP_TRY(keep_input_private(outputs->database->path, outputs->mode));
    return commit_in_place(outputs);
}

static struct sp_error *set_journal_mode(struct sp_outputs *outputs, const char *sql)
{
    return sp_error_context(sp_connection_run(&outputs->connection, sql, 0, NULL), "%s",
                            outputs->database->path);
}

/* In WAL mode, readers and the writer never wait for each other. The change of mode does lock
 * readers out. It writes two bytes of the header, so it is kept short by not waiting for the disk.
 */
struct sp_error *sp_outputs_go_live(struct sp_outputs *outputs)
{
    assert(outputs->in_place);
    SP_TRY(keep_input_private(outputs->database->path, outputs->mode));
    int64_t was_wal;
    SP_TRY(sp_connection_run(&outputs->connection,
                             "SELECT journal_mode = 'wal' FROM pragma_journal_mode", 0, &was_wal));
    SP_TRY(set_journal_mode(outputs, "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;"
                                     "PRAGMA synchronous = NORMAL"));
    outputs->must_leave_wal = !was_wal;
    return NULL;
}

struct sp_error *sp_outputs_publish_live(struct sp_outputs *outputs)
{
    SP_TRY(sp_error_context(sp_connection_commit(&outputs->connection), "%s",
                            outputs->database->path));
    /* One file is easier to copy, and to read from a place that is read-only. This fails while
     * another client has the database open, which harms nothing. */
    if (outputs->must_leave_wal) {
        sqlite3_busy_handler(outputs->connection.handle, NULL, NULL);
        sp_error_destroy(
            set_journal_mode(outputs, "PRAGMA wal_checkpoint(TRUNCATE); PRAGMA synchronous = OFF;"
                                      "PRAGMA journal_mode = DELETE"));
    }
    return publish_json(outputs);
}
