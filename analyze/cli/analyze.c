/* The main command: recordings in, a database and JSON out. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "analyze/cli/commands.h"
#include "analyze/cli/profile_options.h"
#include "analyze/cli/summary.h"
#include "analyze/source/source.h"
#include "analyze/store/earlier.h"
#include "formats/base/file.h"
#include "formats/base/staged_file.h"
#include "formats/spool/chunk.h"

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
    "                       or a file that is not a database of ours\n"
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

static bool same_file(const char *a, const char *b)
{
    struct stat first, second;
    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/* As happens when --json is taken for a switch: sp-analyze --json *.bin */
static struct sp_error *check_json_replaces_no_profile(const char *path)
{
    char magic[SP_MARKER_SIZE];
    SP_AUTO_CLOSE int fd = strcmp(path, "-") == 0 ? -1 : sp_open_regular(AT_FDCWD, path, NULL);
    if (fd >= 0 && read(fd, magic, sizeof magic) == sizeof magic &&
        (sp_starts_recording(magic) || sp_is_sqlite_file(path)))
        return sp_error_new("--json %s: that is a recording or a database; name another file, or "
                            "replace it with --force",
                            path);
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
        if (same_file(input, request->database) || same_file(input, request->json))
            return sp_error_usage("%s is both an input and an output", input);
    }
    if (from_stdin > 1)
        return sp_error_usage("standard input can be read only once");
    return request->json && !request->force ? check_json_replaces_no_profile(request->json) : NULL;
}

/* Without --db, the database is only a step towards the JSON, and is never published. */
static struct sp_error *stage_database(const struct request *request, struct sp_staged_file **file)
{
    if (!request->database) {
        SP_AUTO_BUFFER struct sp_buffer path = {0};
        sp_buffer_printf(&path, "%s/spoolprof-%d-%d", sp_temporary_directory(), (int)getuid(),
                         (int)getpid());
        SP_TRY_ALLOC(sp_buffer_string(&path));
        SP_TRY(sp_staged_file_create(sp_buffer_string(&path), 0600, file));
        return (*file)->staging_path ? NULL
                                     : sp_error_os(EEXIST, "cannot create %s", (*file)->path);
    }
    struct stat earlier;
    bool exists = stat(request->database, &earlier) == 0;
    if (strcmp(request->database, "-") == 0 || (exists && !S_ISREG(earlier.st_mode)))
        return sp_error_new("--db %s: a database must be a regular file", request->database);
    SP_TRY(sp_staged_file_create(request->database, 0666, file));
    const struct sp_staged_file *staged = *file;
    if (!staged->staging_path)
        return sp_error_new("--db %s: a database must be a regular file", request->database);
    SP_TRY(sp_earlier_check_closed(staged->path));
    if (exists && fchmod(staged->fd, (earlier.st_mode & 0777) | S_IRUSR | S_IWUSR) != 0)
        return sp_error_os(errno, "cannot create %s", staged->path);
    if (!request->append)
        return request->force ? NULL : sp_earlier_check_replaceable(staged->path);
    return sp_earlier_copy(staged->path, staged->staging_path);
}

static struct sp_error *count_warnings(const char *path, const struct sp_ingest_result *result,
                                       int64_t *warnings)
{
    SP_AUTO(sp_database_close) struct sp_database *database = NULL;
    SP_TRY(sp_database_open(path, "the new database", &database));
    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    sp_buffer_text(&sql,
                   "SELECT count(*) FROM _diagnostics WHERE severity = 'warning' AND run_id IN (0");
    for (size_t i = 0; i < result->run_count; i++)
        sp_buffer_printf(&sql, ",%lld", (long long)result->run_ids[i]);
    sp_buffer_byte(&sql, ')');
    SP_TRY_ALLOC(sp_buffer_string(&sql));
    return sp_database_integer(database, sp_buffer_string(&sql), warnings);
}

/* All that can fail comes before anything is published, so that an error changes nothing. */
static struct sp_error *report(const struct request *request, const char *path,
                               bool stdout_is_taken, const struct sp_ingest_result *result,
                               enum sp_exit_status *status)
{
    if (result->repeated_inputs)
        sp_cli_notice("%zu of the inputs had been stored already, and are not counted again",
                      result->repeated_inputs);
    struct sp_error *error = sp_cli_print_summary(path, result->run_ids, result->run_count,
                                                  request->quiet || stdout_is_taken);
    if (!error)
        error = sp_cli_flush_stdout();
    if (error && error->errnum == EPIPE)
        sp_error_destroy(SP_TAKE(error));
    SP_TRY(error);
    int64_t warnings = 0;
    if (request->strict)
        SP_TRY(count_warnings(path, result, &warnings));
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

static struct sp_error *analyze(const struct request *request, enum sp_exit_status *status)
{
    SP_AUTO(sp_staged_file_destroy) struct sp_staged_file *database = NULL;
    SP_AUTO(sp_staged_file_destroy) struct sp_staged_file *json = NULL;
    __attribute__((cleanup(free_result))) struct sp_ingest_result result = {0};
    SP_TRY(stage_database(request, &database));
    if (request->json)
        SP_TRY(sp_staged_file_create(request->json, 0666, &json));
    SP_TRY(sp_cli_ingest(&request->analysis, request->inputs, request->input_count,
                         database->staging_path, &result));
    struct sp_error *json_error =
        json ? sp_cli_write_json(database->staging_path, json->fd, request->json) : NULL;
    if (json_error && json_error->errnum == EPIPE)
        sp_error_destroy(SP_TAKE(json_error));
    SP_TRY(json_error);
    SP_TRY(report(request, database->staging_path, is_stdout(json), &result, status));

    /* The earlier runs may exist nowhere else, so they reach the disk before the old file goes. */
    if (request->append && fdatasync(database->fd) != 0)
        return sp_error_os(errno, "cannot write %s", database->path);
    if (json)
        SP_TRY(sp_staged_file_publish(json, false));
    return request->database ? sp_staged_file_publish(database, !request->append) : NULL;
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
