/* The main command: recordings in, a database and JSON out. */
#include <errno.h>
#include <stdio.h>

#include "analyze/cli/commands.h"
#include "analyze/cli/follow.h"
#include "analyze/cli/output_file.h"
#include "analyze/cli/profile_options.h"
#include "analyze/cli/summary.h"
#include "formats/base/file.h"
#include "formats/export/json/json.h"

#define DEFAULT_DATABASE "prof.sqlite"

static const char help[] =
    "Usage: sp-analyze INPUT... [OPTION]...\n"
    "   or: sp-analyze SUBCOMMAND [OPTION]... ARGUMENT...\n"
    "Unwind and name the samples of recordings, and store them in SQLite. An INPUT is a spool\n"
    "from sp-rec, a perf.data file, folded stacks, Callgrind's output, or - for standard input.\n"
    "Each recording becomes one run.\n"
    "\n"
    "  --db FILE            the database (default, without --json: " DEFAULT_DATABASE ");\n"
    "                       an earlier one becomes FILE.old\n"
    "  --json FILE          write all of it as JSON; - is standard output\n"
    "  --views VIEW[,VIEW]  only these arrays of the JSON, such as function_totals\n"
    "  --append             add to the database, or extend a run that it holds\n"
    "  --follow             keep up with a growing spool, a rotated series or a pipe, until\n"
    "                       it ends; run it again to go on after a stop\n"
    "  --run-per-input      make each input a run of its own, even a rotated file or a copy\n"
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
    "                           (--live: full screen, while the recording goes on)\n"
    "  timeline PROFILE         cost over time, with the leading function of each step\n"
    "  tree PROFILE             the call tree\n"
    "  callers PROFILE REGEX    the callers and callees of a function\n"
    "  annotate PROFILE REGEX   its source lines, with their cost\n"
    "  waits PROFILE            where threads were blocked, why, and for whom\n"
    "  slow PROFILE REGION      what the slowest calls of a region did that the others did not\n"
    "  diff BEFORE AFTER        what changed, beyond noise; a regression gate\n"
    "  budget PROFILE LIMITS    checks counts and allocations against a file of limits\n"
    "  query PROFILE SQL        read-only SQL\n"
    "  export PROFILE -o FILE   a flame graph page, or a file for another viewer\n"
    "  symbolize BINARY         the names of addresses\n"
    "  pack INPUT -o BUNDLE     a spool that holds the binaries that it needs\n"
    "  dump INPUT               raw records\n"
    "\n"
    "Exit status: 0, also for a cut or damaged input that was recovered; 1 for an error, with\n"
    "nothing changed; 2 for wrong usage; 3 if a requested check failed; 4 for too little data.\n";

struct analysis_request {
    struct sp_analysis_options analysis;
    struct sp_output_request files;
    uint64_t views; /* of the JSON; 0 for all */
    bool follow, strict, quiet, answered;
};

static void free_request(struct analysis_request *request)
{
    sp_analysis_options_free(&request->analysis);
}

enum {
    DB = 256,
    JSON,
    VIEWS,
    APPEND,
    FOLLOW,
    RUN_PER_INPUT,
    FORCE,
    STRICT,
    VERSION
};

static struct sp_error *take_option(struct analysis_request *request, int option, const char *value)
{
    switch (option) {
    case DB:
        request->files.database = value;
        break;
    case JSON:
        request->files.json = value;
        break;
    case VIEWS:
        return sp_choose_json_views(value, &request->views);
    case APPEND:
        request->files.append = true;
        break;
    case FOLLOW:
        request->follow = true;
        break;
    case RUN_PER_INPUT:
        request->analysis.ingest.separates_inputs = true;
        break;
    case FORCE:
        request->files.force = true;
        break;
    case STRICT:
        request->strict = true;
        break;
    case 'q':
        request->quiet = true;
        break;
    case 'h':
        fputs(help, stdout);
        request->answered = true;
        break;
    case VERSION:
        puts("sp-analyze " SP_VERSION);
        request->answered = true;
        break;
    default:
        return sp_analysis_option(&request->analysis, option, value);
    }
    return NULL;
}

static struct sp_error *read_options(int argc, char **argv, struct analysis_request *request)
{
    static const struct option options[] = {{"db", required_argument, NULL, DB},
                                            {"json", required_argument, NULL, JSON},
                                            {"views", required_argument, NULL, VIEWS},
                                            {"append", no_argument, NULL, APPEND},
                                            {"follow", no_argument, NULL, FOLLOW},
                                            {"run-per-input", no_argument, NULL, RUN_PER_INPUT},
                                            {"force", no_argument, NULL, FORCE},
                                            {"strict", no_argument, NULL, STRICT},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, VERSION},
                                            SP_ANALYSIS_LONG_OPTIONS,
                                            {0}};
    for (int option = 0; option != -1 && !request->answered;) {
        SP_TRY(sp_next_option(argc, argv, ":qh", options, &option));
        SP_TRY(take_option(request, option, optarg));
    }
    request->files.inputs = (const char *const *)argv + optind;
    request->files.input_count = (size_t)(argc - optind);
    if (!request->files.database &&
        (!request->files.json || request->files.append || request->follow))
        request->files.database = DEFAULT_DATABASE;
    return NULL;
}

static bool is_stdout(const struct sp_staged_file *file)
{
    struct stat own, out;
    return file && fstat(file->fd, &own) == 0 && fstat(STDOUT_FILENO, &out) == 0 &&
           own.st_dev == out.st_dev && own.st_ino == out.st_ino;
}

static struct sp_error *check_request(const struct analysis_request *request)
{
    if (!request->files.input_count)
        return sp_error_usage("give a spool or a perf.data file, as in 'sp-analyze raw.bin'");
    if ((request->files.database && !*request->files.database) ||
        (request->files.json && !*request->files.json))
        return sp_error_usage("the name of an output is empty");
    if (request->views && !request->files.json)
        return sp_error_usage("--views chooses the arrays of the JSON, so it needs --json FILE");
    if (request->files.append && request->files.force)
        return sp_error_usage("--append adds to the database and --force replaces it: choose one");
    if (request->analysis.ingest.separates_inputs && (request->files.append || request->follow))
        return sp_error_usage(
            "--run-per-input makes a new database, so it does not go with --append or --follow");
    if (request->follow && request->files.input_count > 1)
        return sp_error_usage("--follow takes one input; for a rotated series, give the name that "
                              "sp-rec had after -o");
    size_t from_stdin = 0;
    for (size_t i = 0; i < request->files.input_count; i++) {
        const char *input = request->files.inputs[i];
        if (strcmp(input, "-") == 0)
            from_stdin++;
        if ((request->files.database && sp_input_is_file(input, request->files.database)) ||
            (request->files.json && sp_input_is_file(input, request->files.json)))
            return sp_error_usage("%s is both an input and an output", input);
    }
    if (from_stdin > 1)
        return sp_error_usage("standard input can be read only once");
    return request->files.json && !request->files.force
               ? sp_check_output_kind(request->files.json, "json")
               : NULL;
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

static struct sp_error *mention_values(const struct sp_database *database,
                                       const struct analysis_request *request)
{
    int64_t has_values;
    SP_TRY(sp_database_integer(database, "SELECT EXISTS (SELECT * FROM _arguments)", &has_values));
    if (!has_values)
        sp_cli_notice("--values '%s' matches no sampled function that has parameters and was "
                      "built with -g",
                      request->analysis.ingest.values);
    else if (!request->quiet)
        sp_cli_notice("'sp-analyze top --by value' shows the cost by argument");
    return NULL;
}

static struct sp_error *report(const struct analysis_request *request, struct sp_database *database,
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
    if (request->analysis.ingest.values)
        SP_TRY(mention_values(database, request));
    int64_t warnings = 0;
    if (request->strict)
        SP_TRY(count_warnings(database, result, &warnings));
    if (warnings) {
        sp_cli_notice("--strict: the profile has warnings");
        *status = SP_EXIT_CHECK_FAILED;
    }
    return NULL;
}

static struct sp_error *write_json_and_report(const struct analysis_request *request,
                                              const struct sp_outputs *outputs,
                                              const struct sp_ingest_result *result,
                                              enum sp_exit_status *status)
{
    SP_AUTO(sp_database_close) struct sp_database *database = NULL;
    const char *name = request->files.database ? request->files.database : "the temporary database";
    SP_TRY(sp_database_borrow(outputs->connection.handle, name, &database));
    if (outputs->json) {
        struct sp_error *error =
            sp_cli_write_json(database, request->views, outputs->json->fd, request->files.json);
        if (error && error->errnum == EPIPE)
            sp_error_destroy(SP_TAKE(error));
        SP_TRY(error);
    }
    return report(request, database, is_stdout(outputs->json), result, status);
}

static struct sp_error *analyze(const struct analysis_request *request, enum sp_exit_status *status)
{
    const struct sp_output_request *files = &request->files;
    SP_AUTO_OUTPUTS struct sp_outputs outputs = {0};
    SP_AUTO_INGEST_RESULT struct sp_ingest_result result = {0};
    SP_TRY(sp_outputs_open(files, &outputs));
    SP_TRY(sp_cli_ingest(&request->analysis, files->inputs, files->input_count, &outputs.connection,
                         &result));
    SP_TRY(write_json_and_report(request, &outputs, &result, status));
    return sp_outputs_publish(files, &outputs, result.repeated_inputs < files->input_count);
}

static struct sp_error *follow(const struct analysis_request *request, enum sp_exit_status *status)
{
    SP_AUTO_OUTPUTS struct sp_outputs outputs = {0};
    SP_AUTO_INGEST_RESULT struct sp_ingest_result result = {0};
    SP_TRY(sp_cli_follow(&request->analysis, &request->files, &outputs, &result));
    SP_TRY(write_json_and_report(request, &outputs, &result, status));
    return sp_outputs_publish_live(&outputs);
}

struct sp_error *sp_command_analyze(int argc, char **argv, enum sp_exit_status *status)
{
    __attribute__((cleanup(free_request))) struct analysis_request request = {0};
    SP_TRY(read_options(argc, argv, &request));
    if (request.answered)
        return NULL;
    SP_TRY(check_request(&request));
    if (request.follow)
        return follow(&request, status);
    return analyze(&request, status);
}
