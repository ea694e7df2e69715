#include "analyze/diff/diff.h"
#include "analyze/cli/commands.h"
#include "analyze/cli/diff_sides.h"
#include "analyze/cli/output_file.h"
#include "analyze/cli/report_options.h"
#include "analyze/cli/summary.h"
#include "formats/base/staged_file.h"
#include "formats/base/text.h"

enum {
    DEFAULT_LIMIT = 15,
    MOST_PERCENT = 1000000
};
enum {
    FORMAT_UNSET = -1,
    FORMAT_HTML = SP_FORMAT_MARKDOWN + 1
};
enum {
    OPERAND = 1, /* as getopt gives them, in their order, after a leading "-" */
    OPTION_FORMAT = 0x100,
    OPTION_VERSUS,
    OPTION_FORCE,
    OPTION_FAIL_OVER,
    OPTION_PER,
    OPTION_SORT,
    OPTION_BEFORE_RUN,
    OPTION_AFTER_RUN,
    OPTION_BEFORE_FROM,
    OPTION_BEFORE_TO,
    OPTION_AFTER_FROM,
    OPTION_AFTER_TO,
};

static const char help[] =
    "Usage: sp-analyze diff BEFORE AFTER [OPTION]...\n"
    "   or: sp-analyze diff BEFORE... --versus AFTER... [OPTION]...\n"
    "   or: sp-analyze diff PROFILE --before-to TIME --after-from TIME [OPTION]...\n"
    "Shows how the cost changed between two profiles, with 95% confidence intervals.\n"
    "A side is one database, or any number of recordings. With several runs a side, the\n"
    "intervals use the spread between them.\n\n"
    "  --versus             the inputs that follow are AFTER\n"
    "  --fail-over PERCENT  exit 3 if the whole, or what the filters select, grew by more\n"
    "                       than this beyond noise; exit 4 if the data cannot say, as\n"
    "                       when the estimate is above the limit but within noise\n"
    "  --per WHAT           run (the default), or second, for recordings of unequal length\n"
    "  --sort COST          compare each function's self (the default) or total cost\n"
    "  --before-run RUN     as --run, for BEFORE alone\n"
    "  --after-run RUN      as --run, for AFTER alone\n"
    "  --before-from TIME   as --from, for BEFORE alone (unequal windows go per second)\n"
    "  --before-to TIME     as --to, for BEFORE alone\n"
    "  --after-from TIME    as --from, for AFTER alone\n"
    "  --after-to TIME      as --to, for AFTER alone\n"
    "  -n, --limit N        at most N functions, or 0 for all (default: 15 in a table)\n"
    "  --format FORMAT      table, csv, json, markdown or html (default: by FILE's name)\n"
    "  -o, --output FILE    write this file, whole or not at all\n"
    "  --force              replace a FILE of another kind\n\n" SP_PROFILE_OPTIONS_HELP;

struct diff_request {
    struct sp_profile_options profile;
    struct sp_diff_side sides[SP_SIDES];
    struct sp_comparison comparison;
    bool has_versus, has_per, force;
    int format;
    const char *output;
    bool has_limit;
    uint64_t limit;
};

static void free_request(struct diff_request *request)
{
    sp_comparison_free(&request->comparison);
    sp_close_diff_sides(request->sides);
    sp_profile_options_free(&request->profile);
}

static struct sp_error *take_operand(struct diff_request *request, const char *path)
{
    int side = request->has_versus ? SP_AFTER : SP_BEFORE;
    return sp_vector_push(&request->sides[side].paths, path);
}

static bool has_windows(const struct diff_request *request)
{
    return sp_has_own_window(&request->sides[SP_BEFORE]) ||
           sp_has_own_window(&request->sides[SP_AFTER]);
}

/* Without --versus the second operand is AFTER. With windows, one operand can be both sides. */
static struct sp_error *divide_operands(struct diff_request *request)
{
    struct sp_diff_side *before = &request->sides[SP_BEFORE], *after = &request->sides[SP_AFTER];
    if (!request->has_versus && before->paths.count > 2)
        return sp_error_usage("unexpected argument '%s'; for several inputs a side, put --versus "
                              "between the sides",
                              before->paths.items[2]);
    if (!request->has_versus && before->paths.count == 2) {
        SP_TRY(sp_vector_push(&after->paths, before->paths.items[1]));
        before->paths.count = 1;
    }
    if (!request->has_versus && before->paths.count == 1 && !after->paths.count &&
        has_windows(request))
        SP_TRY(sp_vector_push(&after->paths, before->paths.items[0]));
    if (!before->paths.count)
        return sp_error_usage("BEFORE is missing");
    if (!after->paths.count)
        return sp_error_usage("AFTER is missing");
    return NULL;
}

static struct sp_error *take_option(struct diff_request *request, int option, const char *value)
{
    static const char *const formats[] = {"table", "csv", "json", "markdown", "html", NULL};
    struct sp_comparison_options *options = &request->comparison.options;
    int choice = 0;
    switch (option) {
    case OPERAND:
        return take_operand(request, value);
    case OPTION_VERSUS:
        if (request->has_versus)
            return sp_error_usage("--versus is given twice, and there are only two sides");
        request->has_versus = true;
        return NULL;
    case OPTION_FORCE:
        request->force = true;
        return NULL;
    case OPTION_FORMAT:
        return sp_parse_choice("--format", value, formats, &request->format);
    case OPTION_FAIL_OVER:
        options->gated = true;
        return sp_parse_percent("--fail-over", value, MOST_PERCENT, &options->limit_percent);
    case OPTION_PER:
        SP_TRY(sp_parse_choice("--per", value, (const char *[]){"run", "second", NULL}, &choice));
        options->per_second = choice;
        request->has_per = true;
        return NULL;
    case OPTION_SORT:
        return sp_parse_sort(value, &options->by_total);
    case OPTION_BEFORE_RUN:
    case OPTION_AFTER_RUN:
        return sp_vector_push(&request->sides[option == OPTION_AFTER_RUN].runs.words, value);
    case OPTION_BEFORE_FROM:
        return sp_parse_moment("--before-from", value, &request->sides[SP_BEFORE].from);
    case OPTION_BEFORE_TO:
        return sp_parse_moment("--before-to", value, &request->sides[SP_BEFORE].to);
    case OPTION_AFTER_FROM:
        return sp_parse_moment("--after-from", value, &request->sides[SP_AFTER].from);
    case OPTION_AFTER_TO:
        return sp_parse_moment("--after-to", value, &request->sides[SP_AFTER].to);
    case 'n':
        request->has_limit = true;
        return sp_parse_count("--limit", value, 0, INT32_MAX, &request->limit);
    case 'o':
        request->output = value;
        return NULL;
    default:
        return sp_profile_option(&request->profile, option, value);
    }
}

static int format_for_file(const char *path)
{
    if (sp_ends_with(path, ".html"))
        return FORMAT_HTML;
    return (int)sp_format_for_file(path);
}

static struct sp_error *write_page(const struct diff_request *request, int fd, const char *name)
{
    struct sp_output output = {.fd = fd, .name = name};
    struct sp_error *error = sp_write_diff_page(&output, &request->comparison);
    if (!error)
        error = sp_output_flush(&output);
    sp_buffer_free(&output.buffer);
    return error;
}

static struct sp_error *write_result(const struct diff_request *request)
{
    bool to_file = strcmp(request->output, "-") != 0;
    const char *name = to_file ? request->output : "standard output";
    SP_AUTO(sp_staged_file_destroy) struct sp_staged_file *file = NULL;
    SP_TRY(sp_staged_file_create(request->output, 0666, &file));
    if (request->format == FORMAT_HTML) {
        SP_TRY(write_page(request, file->fd, name));
        return sp_staged_file_publish(file, false);
    }

    SP_AUTO_PRINTER struct sp_printer printer =
        sp_printer_for_output(request->output, file->fd, (enum sp_report_format)request->format);
    bool limited = !request->has_limit && sp_printer_is_prose(&printer);
    SP_TRY(sp_print_diff(&printer, &request->comparison, limited ? DEFAULT_LIMIT : request->limit));
    return sp_staged_file_publish(file, false);
}

static struct sp_error *print_warnings(const struct diff_request *request)
{
    const struct sp_comparison *comparison = &request->comparison;
    const struct sp_profile *before = comparison->sides[SP_BEFORE].profile;
    const struct sp_profile *after = comparison->sides[SP_AFTER].profile;
    SP_TRY(sp_cli_mention_warnings(before, after));
    if (comparison->same_runs)
        sp_cli_notice("warning: both sides are the same runs, so nothing can differ; "
                      "--before-run and --after-run choose among the runs of one database");
    if (before->run->backend && after->run->backend &&
        strcmp(before->run->backend, after->run->backend) != 0)
        sp_cli_notice("warning: the sides were recorded with different backends, which may count "
                      "different time");
    if (request->format == SP_FORMAT_TABLE && strcmp(request->output, "-") == 0)
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer verdict = {0};
    sp_append_verdict(&verdict, comparison);
    SP_TRY_ALLOC(sp_buffer_string(&verdict));
    if (verdict.size &&
        (comparison->undecided_reason.size || comparison->verdict != SP_VERDICT_PASS))
        sp_cli_notice("%s", verdict.data);
    return NULL;
}

static struct sp_error *compare(struct diff_request *request, enum sp_exit_status *status)
{
    static const enum sp_exit_status statuses[] = {SP_EXIT_OK, SP_EXIT_CHECK_FAILED,
                                                   SP_EXIT_TOO_LITTLE_DATA};
    struct sp_comparison *comparison = &request->comparison;
    comparison->options.filter = &request->profile.filter;
    comparison->options.has_windows = has_windows(request);
    comparison->options.may_go_per_second = has_windows(request) && !request->has_per;
    SP_AUTO(sp_error_destroy)
    struct sp_error *error =
        sp_open_diff_sides(&request->profile, request->sides, comparison->sides);
    if (comparison->options.gated && sp_selection_matched_nothing(error)) {
        sp_cli_notice("%s", error->message);
        *status = SP_EXIT_TOO_LITTLE_DATA;
        return NULL;
    }
    SP_TRY(SP_TAKE(error));
    SP_TRY(sp_compare(comparison));
    if (comparison->options.gated)
        *status = statuses[comparison->verdict];
    SP_TRY(write_result(request));
    return print_warnings(request);
}

struct sp_error *sp_command_diff(int argc, char **argv, enum sp_exit_status *status)
{
    static const struct option long_options[] = {
        {"versus", no_argument, NULL, OPTION_VERSUS},
        {"fail-over", required_argument, NULL, OPTION_FAIL_OVER},
        {"per", required_argument, NULL, OPTION_PER},
        {"sort", required_argument, NULL, OPTION_SORT},
        {"before-run", required_argument, NULL, OPTION_BEFORE_RUN},
        {"after-run", required_argument, NULL, OPTION_AFTER_RUN},
        {"before-from", required_argument, NULL, OPTION_BEFORE_FROM},
        {"before-to", required_argument, NULL, OPTION_BEFORE_TO},
        {"after-from", required_argument, NULL, OPTION_AFTER_FROM},
        {"after-to", required_argument, NULL, OPTION_AFTER_TO},
        {"limit", required_argument, NULL, 'n'},
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"output", required_argument, NULL, 'o'},
        {"force", no_argument, NULL, OPTION_FORCE},
        {"help", no_argument, NULL, 'h'},
        SP_PROFILE_LONG_OPTIONS,
        {0},
    };
    __attribute__((cleanup(free_request))) struct diff_request request = {.format = FORMAT_UNSET,
                                                                          .output = "-"};
    for (int option;;) {
        SP_TRY(sp_next_option(argc, argv, "-:hn:o:", long_options, &option));
        if (option == -1)
            break;
        if (option == 'h') {
            fputs(help, stdout);
            return NULL;
        }
        SP_TRY(take_option(&request, option, optarg));
    }
    for (int after_dashes = optind; after_dashes < argc; after_dashes++)
        SP_TRY(take_operand(&request, argv[after_dashes]));
    SP_TRY(divide_operands(&request));
    if (request.format == FORMAT_UNSET)
        request.format = format_for_file(request.output);
    for (int side = 0; side < SP_SIDES; side++) {
        SP_FOR_EACH (path, &request.sides[side].paths)
            SP_TRY(sp_check_output_name(request.output, *path));
    }
    if (!request.force)
        SP_TRY(
            sp_check_output_kind(request.output, request.format == FORMAT_HTML ? "html" : "diff"));
    return compare(&request, status);
}
