/* The main command: recordings in, a database and JSON out. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "analyze/cli/commands.h"
#include "analyze/cli/output_file.h"
#include "analyze/cli/profile_options.h"
#include "analyze/cli/summary.h"
#include "analyze/store/earlier.h"
#include "formats/base/file.h"
#include "formats/base/text.h"

#define DEFAULT_DATABASE "prof.sqlite"

static const char help[] =
    "Usage: sp-analyze INPUT... [OPTION]...\n"
    "   or: sp-analyze SUBCOMMAND [OPTION]... ARGUMENT...\n"
    "Unwind and name the samples of recordings, and store them in SQLite. An INPUT is a spool\n"
    "from sp-rec, a perf.data file, or - for standard input. Each recording becomes one run.\n"
    "\n"
    "  --db FILE            the database (default, without --json: " DEFAULT_DATABASE ");\n"
    "                       an earlier one becomes FILE.old\n"
    "  --json FILE          write all of it as JSON; - is standard output\n"
    "  --append             add to the database, or extend a run that it holds\n"
    "  --force              replace a database with several runs or tables of your own,\n"
    "                       or a file of another kind than the output\n"
    "  --strict             exit with 3 if `diagnostics` has a warning\n" SP_ANALYSIS_OPTIONS_HELP
    "  -q, --quiet          print only warnings and errors\n"
    "  -h, --help           show this help\n"
    "  --version            show the version\n"
    "\n"
    "Subcommands, each with its own --help. A PROFILE is a database or an INPUT.\n"
    "  info PROFILE             what was recorded, and how far to trust it\n"
    "  top PROFILE              the hottest functions, lines, modules, threads or processes\n"
    "  tree PROFILE             the call tree\n"
    "  callers PROFILE REGEX    the callers and callees of a function\n"
    "  annotate PROFILE REGEX   its source lines, with their cost\n"
    "  diff BEFORE AFTER        what changed, beyond noise; a regression gate\n"
    "  query PROFILE SQL        read-only SQL\n"
    "  export PROFILE -o FILE   a flame graph page, or a file for another viewer\n"
    "  symbolize BINARY         the names of addresses\n"
    "  pack INPUT -o BUNDLE     a spool that holds the binaries that it needs\n"
    "  dump INPUT               raw records\n"
    "\n"
    "Exit status: 0, also for a cut or damaged input that was recovered; 1 for an error, with\n"
    "nothing changed; 2 for wrong usage; 3 if a requested check failed; 4 for too little data.\n";

struct request {
    struct sp_analysis_options analysis;
    const char *const *inputs;
    size_t input_count;
    const char *database, *json;
    bool append, force, strict, quiet, answered;
};

static void free_request(struct request *request)
{
    sp_analysis_options_free(&request->analysis);
}

static struct sp_error *read_options(int argc, char **argv, struct request *request)
{
    enum {
        DB = 256,
        JSON,
        APPEND,
        FORCE,
        STRICT,
        VERSION
    };
    static const struct option options[] = {{"db", required_argument, NULL, DB},
                                            {"json", required_argument, NULL, JSON},
                                            {"append", no_argument, NULL, APPEND},
                                            {"force", no_argument, NULL, FORCE},
                                            {"strict", no_argument, NULL, STRICT},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, VERSION},
                                            SP_ANALYSIS_LONG_OPTIONS,
                                            {0}};
    for (int option = 0; option != -1 && !request->answered;) {
        SP_TRY(sp_next_option(argc, argv, ":qh", options, &option));
        SP_TRY(sp_analysis_option(&request->analysis, option, optarg));
        request->database = option == DB ? optarg : request->database;
        request->json = option == JSON ? optarg : request->json;
        request->append |= option == APPEND;
        request->force |= option == FORCE;
        request->strict |= option == STRICT;
        request->quiet |= option == 'q';
        request->answered = option == 'h' || option == VERSION;
        if (request->answered)
            fputs(option == 'h' ? help : "sp-analyze " SP_VERSION "\n", stdout);
    }
    request->inputs = (const char *const *)argv + optind;
    request->input_count = (size_t)(argc - optind);
    if (!request->database && (!request->json || request->append))
        request->database = DEFAULT_DATABASE;
    return NULL;
}

static bool is_stdout(const struct sp_staged_file *file)
{
    struct stat own, out;
    return file && fstat(file->fd, &own) == 0 && fstat(STDOUT_FILENO, &out) == 0 &&
           own.st_dev == out.st_dev && own.st_ino == out.st_ino;
}

static struct sp_error *check_request(const struct request *request)
{
    if (!request->input_count)
        return sp_error_usage("give a spool or a perf.data file, as in 'sp-analyze raw.bin'");
    if ((request->database && !*request->database) || (request->json && !*request->json))
        return sp_error_usage("the name of an output is empty");
    if (request->append && request->force)
        return sp_error_usage("--append adds to the database and --force replaces it: choose one");
    size_t from_stdin = 0;
    for (size_t i = 0; i < request->input_count; i++) {
        const char *input = request->inputs[i];
        from_stdin += strcmp(input, "-") == 0;
        if ((request->database && sp_input_is_file(input, request->database)) ||
            (request->json && sp_input_is_file(input, request->json)))
            return sp_error_usage("%s is both an input and an output", input);
    }
    if (from_stdin > 1)
        return sp_error_usage("standard input can be read only once");
    return request->json && !request->force ? sp_check_output_kind(request->json, "json") : NULL;
}

struct outputs {
    mode_t mode; /* for those that are new */
    /* Its lock makes the analyses of one database take turns, so it is held also when in place. */
    struct sp_staged_file *database;
    bool in_place;
    struct sp_connection connection;
    struct sp_staged_file *json;
};

static void free_outputs(struct outputs *outputs)
{
    sp_connection_close(&outputs->connection);
    sp_staged_file_destroy(outputs->json);
    sp_staged_file_destroy(outputs->database);
}

static enum sp_replace_policy policy_of(const struct request *request)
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

static struct sp_error *stage_database(const struct request *request, struct outputs *outputs)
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

static bool is_backup_of(const char *path, const char *original)
{
    return sp_starts_with(path, original) && strcmp(path + strlen(original), SP_BACKUP_SUFFIX) == 0;
}

static struct sp_error *open_outputs(const struct request *request, struct outputs *outputs)
{
    outputs->mode = sp_mode_for_inputs(request->inputs, request->input_count);
    if (request->database)
        SP_TRY(stage_database(request, outputs));
    else
        SP_TRY(stage_scratch_database(&outputs->database));
    const char *path = outputs->database->path;
    if (request->json && is_backup_of(request->json, path))
        return sp_error_usage("--json %s: that is where an earlier database is kept",
                              request->json);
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

static struct sp_error *count_warnings(const struct sp_database *database,
                                       const struct sp_ingest_result *result, int64_t *warnings)
{
    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    sp_buffer_text(&sql,
                   "SELECT count(*) FROM _diagnostics WHERE severity = 'warning' AND run_id IN (0");
    for (size_t i = 0; i < result->run_count; i++)
        sp_buffer_printf(&sql, ",%lld", (long long)result->run_ids[i]);
    sp_buffer_byte(&sql, ')');
    SP_TRY_ALLOC(sp_buffer_string(&sql));
    return sp_database_integer(database, sp_buffer_string(&sql), warnings);
}

static struct sp_error *report(const struct request *request, struct sp_database *database,
                               bool stdout_is_taken, const struct sp_ingest_result *result,
                               enum sp_exit_status *status)
{
    if (result->repeated_inputs)
        sp_cli_notice("%zu of the inputs had been stored already, and are not counted again",
                      result->repeated_inputs);
    struct sp_error *error = sp_cli_print_summary(database, result->run_ids, result->run_count,
                                                  request->quiet || stdout_is_taken);
    if (!error)
        error = sp_cli_flush_stdout();
    if (error && error->errnum == EPIPE)
        sp_error_destroy(SP_TAKE(error));
    SP_TRY(error);
    int64_t warnings = 0;
    if (request->strict)
        SP_TRY(count_warnings(database, result, &warnings));
    if (warnings) {
        sp_cli_notice("--strict: the profile has warnings");
        *status = SP_EXIT_CHECK_FAILED;
    }
    return NULL;
}

static void free_result(struct sp_ingest_result *result)
{
    free(result->run_ids);
}

static struct sp_error *write_json_and_report(const struct request *request,
                                              const struct outputs *outputs,
                                              const struct sp_ingest_result *result,
                                              enum sp_exit_status *status)
{
    SP_AUTO(sp_database_close) struct sp_database *database = NULL;
    const char *name = request->database ? request->database : "the temporary database";
    SP_TRY(sp_database_borrow(outputs->connection.handle, name, &database));
    if (outputs->json) {
        struct sp_error *error = sp_cli_write_json(database, outputs->json->fd, request->json);
        if (error && error->errnum == EPIPE)
            sp_error_destroy(SP_TAKE(error));
        SP_TRY(error);
    }
    return report(request, database, is_stdout(outputs->json), result, status);
}

static struct sp_error *publish_json(const struct outputs *outputs)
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

/* Returns the mask to restore. */
static sigset_t defer_ending_signals(void)
{
    sigset_t deferred, usual;
    sigemptyset(&deferred);
    for (size_t i = 0; i < SP_COUNT_OF(ending_signals); i++) {
        struct sigaction action;
        if (sigaction(ending_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&deferred, ending_signals[i]);
    }
    sigprocmask(SIG_BLOCK, &deferred, &usual);
    return usual;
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

static struct sp_error *commit_with_json(struct outputs *outputs)
{
    const char *path = outputs->database->path;
    SP_TRY(sp_error_context(sp_connection_prepare_commit(&outputs->connection), "%s", path));
    SP_TRY(check_not_interrupted());
    SP_TRY(publish_json(outputs));
    return sp_error_context(sp_connection_commit(&outputs->connection), "%s", path);
}

/* Death while the file is written would leave a journal that a read-only client cannot apply. So
 * Ctrl-C waits until the change is undone, or complete. */
static struct sp_error *commit_in_place(struct outputs *outputs)
{
    sigset_t usual = defer_ending_signals();
    struct sp_error *error = commit_with_json(outputs);
    sp_connection_close(&outputs->connection);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    return error;
}

static struct sp_error *publish_new(const struct request *request, struct outputs *outputs)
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

/* All that can fail comes before anything is published, so that an error changes nothing. */
static struct sp_error *analyze(const struct request *request, enum sp_exit_status *status)
{
    __attribute__((cleanup(free_outputs))) struct outputs outputs = {0};
    __attribute__((cleanup(free_result))) struct sp_ingest_result result = {0};
    SP_TRY(open_outputs(request, &outputs));
    SP_TRY(sp_cli_ingest(&request->analysis, request->inputs, request->input_count,
                         &outputs.connection, &result));
    SP_TRY(write_json_and_report(request, &outputs, &result, status));
    if (!request->database)
        return publish_json(&outputs);
    if (!outputs.in_place)
        return publish_new(request, &outputs);
    if (result.repeated_inputs < request->input_count)
        SP_TRY(keep_input_private(outputs.database->path, outputs.mode));
    return commit_in_place(&outputs);
}

struct sp_error *sp_command_analyze(int argc, char **argv, enum sp_exit_status *status)
{
    __attribute__((cleanup(free_request))) struct request request = {0};
    SP_TRY(read_options(argc, argv, &request));
    if (request.answered)
        return NULL;
    SP_TRY(check_request(&request));
    return analyze(&request, status);
}
