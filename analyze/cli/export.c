#include <stdio.h>

#include "analyze/cli/commands.h"
#include "analyze/cli/output_file.h"
#include "analyze/cli/page_code.h"
#include "analyze/cli/profile_options.h"
#include "analyze/cli/report_options.h"
#include "formats/base/staged_file.h"
#include "formats/export/exporter.h"
#include "formats/export/json/json.h"

enum {
    OPTION_FORMAT = 0x100,
    OPTION_COMMAND_LINES,
    OPTION_FORCE,
    OPTION_VIEWS,
    OPTION_SOURCE,
    OPTION_SOURCE_MAP,
};

struct export_request {
    const char *input, *output;
    const struct sp_exporter *exporter;
    uint64_t views;                /* of the JSON; 0 for all */
    struct sp_report_options code; /* its source maps */
    bool command_lines, source, force, help;
};

static void free_export_request(struct export_request *request)
{
    sp_vector_free(&request->code.source_maps);
}

static void print_help(void)
{
    fputs(
        "Usage: sp-analyze export PROFILE [--format FORMAT] [-o FILE] [FILTER]...\n"
        "Write a profile for another tool. PROFILE is a database, a spool or a perf.data.\n"
        "\n"
        "  -o, --output FILE    the file, which appears whole or not at all (default: -, stdout)\n"
        "  --format FORMAT      one of these (default: by FILE's name)\n",
        stdout);
    for (const struct sp_exporter *exporter = sp_exporters; exporter->name; exporter++)
        printf("      %-11s %-18s %s\n", exporter->name, exporter->file_names[0],
               exporter->summary);
    fputs("  --command-lines      include programs' arguments, as json and jsonl always do\n"
          "  --source             put the sampled functions' source and instructions in the html\n"
          "  --source-map OLD=NEW read the sources that were under OLD from under NEW\n"
          "  --views VIEW[,VIEW]  only these arrays of the json, such as function_totals\n"
          "  --force              replace a FILE that is not an earlier export of this format\n"
          "  -h, --help           show this\n\n" SP_PROFILE_OPTIONS_HELP,
          stdout);
}

static struct sp_error *unknown_format(const char *problem, const char *word)
{
    SP_AUTO_BUFFER struct sp_buffer names = {0};
    for (const struct sp_exporter *exporter = sp_exporters; exporter->name; exporter++)
        sp_buffer_printf(&names, "%s%s", names.size ? ", " : "", exporter->name);
    SP_TRY_ALLOC(sp_buffer_string(&names));
    return sp_error_usage("%s '%s'; --format takes %s", problem, word, sp_buffer_string(&names));
}

static struct sp_error *parse(int argc, char **argv, struct sp_profile_options *options,
                              struct export_request *request)
{
    static const struct option long_options[] = {
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"output", required_argument, NULL, 'o'},
        {"command-lines", no_argument, NULL, OPTION_COMMAND_LINES},
        {"views", required_argument, NULL, OPTION_VIEWS},
        {"source", no_argument, NULL, OPTION_SOURCE},
        {"source-map", required_argument, NULL, OPTION_SOURCE_MAP},
        {"force", no_argument, NULL, OPTION_FORCE},
        {"help", no_argument, NULL, 'h'},
        SP_PROFILE_LONG_OPTIONS,
        {0}};
    for (int option = 0; option != -1 && !request->help;) {
        SP_TRY(sp_next_option(argc, argv, ":ho:", long_options, &option));
        request->help = option == 'h';
        if (option == OPTION_COMMAND_LINES)
            request->command_lines = true;
        if (option == OPTION_SOURCE)
            request->source = true;
        if (option == OPTION_SOURCE_MAP) {
            SP_TRY(sp_check_source_map(optarg));
            SP_TRY(sp_vector_push(&request->code.source_maps, optarg));
        }
        if (option == OPTION_FORCE)
            request->force = true;
        if (option == OPTION_VIEWS)
            SP_TRY(sp_choose_json_views(optarg, &request->views));
        if (option == 'o')
            request->output = optarg;
        if (option == OPTION_FORMAT) {
            request->exporter = sp_exporter_named(optarg);
            if (!request->exporter)
                return unknown_format("there is no format", optarg);
        }
        SP_TRY(sp_profile_option(options, option, optarg));
    }
    return NULL;
}

static struct sp_error *check_output(const struct export_request *request)
{
    if (strcmp(request->output, "-") == 0 && request->exporter->binary && isatty(STDOUT_FILENO))
        return sp_error_usage("%s is binary, and unfit for a terminal; give -o FILE",
                              request->exporter->name);
    SP_TRY(sp_check_output_name(request->output, request->input));
    if (request->force)
        return NULL;
    return sp_check_output_kind(request->output, request->exporter->name);
}

/* An export without command lines or source is made to be passed around. */
static mode_t mode_of_output(const struct export_request *request)
{
    if (request->command_lines || request->source ||
        request->exporter->scope == SP_SCOPE_EVERYTHING)
        return sp_mode_for_inputs(&request->input, 1);
    return 0666;
}

/* `code` is where the page's source and instructions come from, or NULL for none. */
static struct sp_error *write_export(struct sp_selection *selection,
                                     const struct export_request *request,
                                     const struct sp_report *code, int fd, const char *name)
{
    SP_TRY(sp_selection_load_stacks(selection));
    SP_TRY(sp_selection_load_regions(selection));
    struct sp_output output = {.fd = fd, .name = name};
    const struct sp_profile *profile = sp_selection_profile(selection);
    struct sp_error *error;
    if (code)
        error = sp_cli_write_page_with_code(code, request->command_lines, &output);
    else if (request->views)
        error = sp_export_json_views(profile, request->views, &output);
    else
        error = sp_export(request->exporter, profile, request->command_lines, &output);
    if (!error)
        error = sp_output_flush(&output);
    sp_buffer_free(&output.buffer);
    return error;
}

struct sp_error *sp_command_export(int argc, char **argv, enum sp_exit_status *status)
{
    (void)status;
    SP_AUTO_PROFILE_OPTIONS struct sp_profile_options options = {0};
    __attribute__((cleanup(free_export_request))) struct export_request request = {.output = "-"};
    SP_TRY(parse(argc, argv, &options, &request));
    if (request.help) {
        print_help();
        return NULL;
    }
    if (argc - optind != 1)
        return sp_error_usage("export takes one PROFILE");
    request.input = argv[optind];
    if (!request.exporter)
        request.exporter = sp_exporter_for_file(request.output);
    const struct sp_exporter *json = sp_exporter_named("json");
    if (request.views && !request.exporter)
        request.exporter = json;
    if (request.views && request.exporter != json)
        return sp_error_usage("--views is for the format json, not %s", request.exporter->name);
    if (!request.exporter)
        return unknown_format("cannot tell the format from the output's name", request.output);
    if (request.source && request.exporter != sp_exporter_named("html"))
        return sp_error_usage("--source is for the format html, not %s", request.exporter->name);
    if (request.code.source_maps.count && !request.source)
        return sp_error_usage("--source-map needs --source");
    SP_TRY(check_output(&request));
    SP_AUTO(sp_staged_file_destroy) struct sp_staged_file *file = NULL;
    mode_t mode = mode_of_output(&request);
    SP_TRY(sp_staged_file_create(request.output, mode, &file));
    SP_AUTO_OPEN_PROFILE struct sp_open_profile opened = {0};
    SP_TRY(sp_cli_open_profile(&options, request.input, request.exporter->scope, &opened));
    const char *name = strcmp(request.output, "-") == 0 ? "standard output" : request.output;
    const struct sp_report code = {.profile = opened.profile,
                                   .database = opened.database,
                                   .search = &options.analysis.ingest.search,
                                   .options = &request.code,
                                   .warn = sp_cli_notice};
    SP_TRY(write_export(opened.selection, &request, request.source ? &code : NULL, file->fd, name));
    SP_TRY(sp_staged_file_publish(file, false));
    sp_notice_if_exposed(request.output, mode);
    return NULL;
}

struct sp_error *sp_cli_write_json(struct sp_database *database, uint64_t views, int fd,
                                   const char *output_name)
{
    const struct sp_filter everything = {0};
    SP_AUTO(sp_selection_destroy) struct sp_selection *selection = NULL;
    SP_TRY(sp_select(database, &everything, SP_SCOPE_EVERYTHING, &selection));
    const struct export_request request = {.exporter = sp_exporter_named("json"), .views = views};
    return write_export(selection, &request, NULL, fd, output_name);
}
