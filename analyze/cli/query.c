#include "analyze/cli/commands.h"
#include "analyze/cli/profile_options.h"
#include "analyze/cli/report_options.h"
#include "analyze/report/results.h"
#include "analyze/report/sql_file.h"
#include "formats/base/file.h"
#include "formats/base/text.h"

enum {
    MOST_FILE_BYTES = 16 << 20
};
enum {
    OPTION_FORMAT = 0x100,
    OPTION_PARAM
};

static const char help[] =
    "Usage: sp-analyze query PROFILE SQL [OPTION]...\n"
    "       sp-analyze query PROFILE -f FILE [OPTION]...\n"
    "Runs SQL statements that read the profile, and prints their rows.\n"
    "The views are described in docs/schema.md, and examples/queries has queries to start from.\n\n"
    "  -f, --file FILE      read the SQL from FILE, or from standard input for -\n"
    "  --param NAME=VALUE   the value of :NAME; a parameter that is not given is NULL\n"
    "  --format FORMAT      table (the default), csv or json\n\n"
    "For a PROFILE that is a spool or a perf.data, and so is analyzed "
    "first:\n" SP_ANALYSIS_OPTIONS_HELP;

struct query_request {
    struct sp_analysis_options analysis;
    struct sp_printer printer;
    SP_VECTOR(const char *) parameters;
    const char *file;
};

static void free_request(struct query_request *request)
{
    sp_analysis_options_free(&request->analysis);
    sp_printer_free(&request->printer);
    sp_vector_free(&request->parameters);
}

static struct sp_error *take_option(struct query_request *request, int option, const char *value)
{
    switch (option) {
    case 'f':
        if (request->file)
            return sp_error_usage("-f can be given only once");
        request->file = value;
        return NULL;
    case OPTION_PARAM:
        if (*value == '=' || !strchr(value, '='))
            return sp_error_usage("--param takes NAME=VALUE, not '%s'", value);
        return sp_vector_push(&request->parameters, value + (*value == ':'));
    case OPTION_FORMAT:
        return sp_parse_report_format(value, &request->printer.format);
    default:
        return sp_analysis_option(&request->analysis, option, value);
    }
}

/* SQL that opens with a comment is no option, so getopt is shown a stand-in for it. */
static const char *hide_commented_sql(int argc, char **argv, char *stand_in)
{
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];
        if (sp_starts_with(word, "--") && strcspn(word, " \t\r\n") < strcspn(word, "=")) {
            argv[i] = stand_in;
            return word;
        }
    }
    return NULL;
}

static struct sp_error *read_script(const char *path, struct sp_script *script,
                                    struct sp_buffer *text)
{
    SP_AUTO_BUFFER struct sp_buffer bytes = {0};
    bool piped = strcmp(path, "-") == 0;
    script->name = piped ? "standard input" : path;
    if (piped)
        SP_TRY(sp_read_rest(STDIN_FILENO, MOST_FILE_BYTES, &bytes, script->name));
    else
        SP_TRY(sp_read_file(path, MOST_FILE_BYTES, &bytes));
    SP_TRY(sp_decode_sql_file((struct sp_bytes){bytes.data, bytes.size}, script->name, text));
    script->text = (const char *)text->data;
    return NULL;
}

struct sp_error *sp_command_query(int argc, char **argv, enum sp_exit_status *status)
{
    static const struct option long_options[] = {
        {"file", required_argument, NULL, 'f'},
        {"param", required_argument, NULL, OPTION_PARAM},
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"help", no_argument, NULL, 'h'},
        SP_ANALYSIS_LONG_OPTIONS,
        {0},
    };
    static char stand_in[] = "SQL";
    (void)status;
    __attribute__((cleanup(free_request))) struct query_request request = {
        .printer = sp_printer_standard()};
    const char *commented = hide_commented_sql(argc, argv, stand_in);
    for (int option;;) {
        SP_TRY(sp_next_option(argc, argv, ":hf:", long_options, &option));
        if (option == -1)
            break;
        if (option == 'h') {
            fputs(help, stdout);
            return NULL;
        }
        SP_TRY(take_option(&request, option, optarg));
    }
    SP_TRY(sp_expect_operands(argc, argv,
                              (const char *[]){"PROFILE", request.file ? NULL : "SQL", NULL}));
    const char *path = argv[optind], *sql = argv[optind + 1];
    if (request.file && strcmp(request.file, "-") == 0 && strcmp(path, "-") == 0)
        return sp_error_usage("standard input cannot hold both the profile and the SQL");

    SP_AUTO_BUFFER struct sp_buffer text = {0};
    struct sp_script script = {"SQL", sql == stand_in ? commented : sql, request.parameters.items,
                               request.parameters.count};
    if (request.file)
        SP_TRY(read_script(request.file, &script, &text));
    SP_AUTO(sp_database_close) struct sp_database *database = NULL;
    SP_TRY(sp_cli_open_database(&request.analysis, path, &database));
    return sp_print_results(&request.printer, database, &script);
}
