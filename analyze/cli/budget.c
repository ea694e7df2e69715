#include "analyze/budget/limits_file.h"
#include "analyze/budget/measure.h"
#include "analyze/budget/print.h"
#include "analyze/cli/commands.h"
#include "analyze/cli/output_file.h"
#include "analyze/cli/profile_options.h"
#include "analyze/cli/report_options.h"
#include "formats/base/staged_file.h"

enum {
    DEFAULT_HEADROOM_PERCENT = 2,
    MOST_HEADROOM_PERCENT = 1000,
};
enum {
    OPTION_FORMAT = 0x100,
    OPTION_FORCE,
    OPTION_WRITE,
    OPTION_HEADROOM,
};

static const char help[] =
    "Usage: sp-analyze budget PROFILE LIMITS [OPTION]...\n"
    "Checks a profile against LIMITS, a JSON file such as\n"
    "  {\"total\": {\"instructions\": 5e9, \"peak_bytes\": 64e6},\n"
    "   \"functions\": {\"parse\": {\"allocated_bytes\": 1e6}},\n"
    "   \"regions\": {\"request\": {\"allocations\": 0}}}\n"
    "Any event can be limited by its name. Allocations need sp-rec --heap=1.\n"
    "Exits with 3 if a limit is exceeded, and with 4 if the capture is incomplete.\n\n"
    "  --write              create LIMITS from the profile, or renew its numbers\n"
    "  --headroom PERCENT   with --write, allow this much more than today (default: 2)\n"
    "  --format FORMAT      table, csv, json or markdown (default: by FILE's name)\n"
    "  -o, --output FILE    write the report to this file, whole or not at all\n"
    "  --force              replace a FILE of another kind\n\n" SP_PROFILE_OPTIONS_HELP;

struct budget_request {
    struct sp_profile_options profile;
    const char *profile_path, *limits_path, *output;
    bool writes, force, has_format, has_headroom;
    enum sp_report_format format;
    double headroom_percent;

    struct sp_database *database;
    struct sp_budget budget;
};

static void free_request(struct budget_request *request)
{
    sp_budget_free(&request->budget);
    sp_database_close(request->database);
    sp_profile_options_free(&request->profile);
}

static struct sp_error *take_option(struct budget_request *request, int option, const char *value)
{
    static const char *const formats[] = {"table", "csv", "json", "markdown", NULL};
    int choice = 0;
    switch (option) {
    case OPTION_WRITE:
        request->writes = true;
        return NULL;
    case OPTION_HEADROOM:
        request->has_headroom = true;
        return sp_parse_percent("--headroom", value, MOST_HEADROOM_PERCENT,
                                &request->headroom_percent);
    case OPTION_FORMAT:
        SP_TRY(sp_parse_choice("--format", value, formats, &choice));
        request->format = (enum sp_report_format)choice;
        request->has_format = true;
        return NULL;
    case OPTION_FORCE:
        request->force = true;
        return NULL;
    case 'o':
        request->output = value;
        return NULL;
    case SP_OPTION_EVENT:
    case SP_OPTION_HEAP_VIEW:
        return sp_error_usage(
            "LIMITS says what is measured, so there is no --event or --heap-view");
    case SP_OPTION_FOCUS:
        return sp_error_usage("--focus would drop the samples whose stacks are cut, and so let too "
                              "much pass; name the function in LIMITS");
    default:
        return sp_profile_option(&request->profile, option, value);
    }
}

static struct sp_error *check_request(const struct budget_request *request)
{
    if (request->has_headroom && !request->writes)
        return sp_error_usage("--headroom needs --write");
    if (!*request->limits_path || strcmp(request->limits_path, "-") == 0)
        return sp_error_usage("LIMITS must be a file's name");
    if (strcmp(request->output, request->limits_path) == 0 ||
        sp_input_is_file(request->limits_path, request->output))
        return sp_error_usage("-o %s would replace the limits; --write renews them",
                              request->output);
    SP_TRY(sp_check_output_name(request->output, request->profile_path));
    return request->force ? NULL : sp_check_output_kind(request->output, "budget report");
}

static struct sp_error *list_limits(struct budget_request *request, const struct sp_profile *model)
{
    return sp_error_context(sp_budget_list_limits(&request->budget, model), "%s",
                            request->limits_path);
}

static struct sp_error *open_inputs(struct budget_request *request)
{
    SP_TRY(sp_budget_read(&request->budget, request->limits_path, request->writes));
    /* A mistake in the file is told before a long analysis. */
    if (!request->writes)
        SP_TRY(list_limits(request, NULL));
    SP_TRY(sp_cli_open_database(&request->profile.analysis, request->profile_path,
                                &request->database));
    if (!request->writes)
        return NULL;
    const struct sp_filter of_runs = {.runs = request->profile.filter.runs};
    SP_AUTO(sp_selection_destroy) struct sp_selection *model = NULL;
    SP_TRY(sp_select(request->database, &of_runs, SP_SCOPE_EVERYTHING, &model));
    return list_limits(request, sp_selection_profile(model));
}

static struct sp_error *write_report(const struct budget_request *request)
{
    SP_AUTO(sp_staged_file_destroy) struct sp_staged_file *file = NULL;
    SP_TRY(sp_staged_file_create(request->output, 0666, &file));
    SP_AUTO_PRINTER struct sp_printer printer =
        sp_printer_for_output(request->output, file->fd, request->format);
    SP_TRY(sp_budget_print(&printer, &request->budget));
    return sp_staged_file_publish(file, false);
}

/* So that a log says why a step failed, though the report went elsewhere. */
static struct sp_error *mention_verdict(const struct budget_request *request)
{
    if (request->writes)
        sp_cli_notice("%s was not written, as this profile cannot show every cost",
                      request->limits_path);
    if (request->format == SP_FORMAT_TABLE && strcmp(request->output, "-") == 0)
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer verdict = {0};
    sp_budget_append_verdict(&verdict, &request->budget);
    SP_TRY_ALLOC(sp_buffer_string(&verdict));
    sp_cli_notice("%s", verdict.data);
    return NULL;
}

static struct sp_error *check_budget(struct budget_request *request, enum sp_exit_status *status)
{
    static const enum sp_exit_status statuses[] = {[SP_BUDGET_PASS] = SP_EXIT_OK,
                                                   [SP_BUDGET_FAIL] = SP_EXIT_CHECK_FAILED,
                                                   [SP_BUDGET_UNDECIDED] = SP_EXIT_TOO_LITTLE_DATA};
    SP_TRY(open_inputs(request));
    SP_TRY(sp_budget_measure(&request->budget, request->database,
                             &request->profile.analysis.ingest.search, &request->profile.filter));
    if (request->writes)
        sp_budget_renew(&request->budget, request->headroom_percent);
    *status = statuses[sp_budget_judge(&request->budget)];
    if (request->writes && *status == SP_EXIT_OK)
        SP_TRY(sp_budget_write(&request->budget, request->limits_path));
    SP_TRY(write_report(request));
    return *status == SP_EXIT_OK ? NULL : mention_verdict(request);
}

struct sp_error *sp_command_budget(int argc, char **argv, enum sp_exit_status *status)
{
    static const struct option long_options[] = {
        {"write", no_argument, NULL, OPTION_WRITE},
        {"headroom", required_argument, NULL, OPTION_HEADROOM},
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"output", required_argument, NULL, 'o'},
        {"force", no_argument, NULL, OPTION_FORCE},
        {"help", no_argument, NULL, 'h'},
        SP_PROFILE_LONG_OPTIONS,
        {0},
    };
    __attribute__((cleanup(free_request))) struct budget_request request = {
        .output = "-", .headroom_percent = DEFAULT_HEADROOM_PERCENT};
    for (int option;;) {
        SP_TRY(sp_next_option(argc, argv, ":ho:", long_options, &option));
        if (option == -1)
            break;
        if (option == 'h') {
            fputs(help, stdout);
            return NULL;
        }
        SP_TRY(take_option(&request, option, optarg));
    }
    SP_TRY(sp_expect_operands(argc, argv, (const char *[]){"PROFILE", "LIMITS", NULL}));
    request.profile_path = argv[optind];
    request.limits_path = argv[optind + 1];
    if (!request.has_format)
        request.format = sp_format_for_file(request.output);
    SP_TRY(check_request(&request));
    return check_budget(&request, status);
}
