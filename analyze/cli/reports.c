/* info, top, timeline, tree, callers and annotate. */
#include "analyze/cli/commands.h"
#include "analyze/cli/profile_options.h"
#include "analyze/cli/report_options.h"
#include "analyze/cli/summary.h"
#include "analyze/live/live.h"
#include "analyze/report/report.h"

enum {
    DEFAULT_CONTEXT_LINES = 3,
    SHORTEST_STEP_NS = 1000,
};

enum {
    OPTION_FORMAT = 0x100,
    OPTION_BY,
    OPTION_SORT,
    OPTION_LIVE,
    OPTION_LEADER,
    OPTION_STEP,
    OPTION_INVERTED,
    OPTION_MIN_PERCENT,
    OPTION_DEPTH,
    OPTION_CONTEXT,
    OPTION_ASM,
    OPTION_SOURCE_MAP,
    OPTION_WAITS_BY,
    OPTION_SLOWEST,
};

/* clang-format off */
#define LONG_OPTIONS(...)                                                                          \
    (const struct option[]){{"format", required_argument, NULL, OPTION_FORMAT},                    \
                            {"help", no_argument, NULL, 'h'}, SP_PROFILE_LONG_OPTIONS, __VA_ARGS__ {0}}
#define LIMIT_OPTION {"limit", required_argument, NULL, 'n'}
/* clang-format on */

struct command {
    sp_report_function *report;
    const char *help;
    const struct option *long_options;
    bool takes_pattern, shows_everything;
    const char *event;   /* the only one that it shows, or NULL */
    bool compares_calls; /* of the region that is its pattern, with all their events */
    /* These two apply to a table only: a script gets every row unless it asks for fewer. */
    size_t limit;
    double least_percent;
};

struct report_request {
    struct sp_profile_options profile;
    struct sp_report_options report;
    struct sp_printer printer;
    bool has_limit, has_least_percent, is_live;
};

static void free_request(struct report_request *request)
{
    sp_profile_options_free(&request->profile);
    sp_vector_free(&request->report.source_maps);
    sp_printer_free(&request->printer);
}

static struct sp_error *parse_amount(const char *option, const char *value, size_t *amount)
{
    uint64_t number;
    SP_TRY(sp_parse_count(option, value, 0, INT32_MAX, &number));
    *amount = number;
    return NULL;
}

static struct sp_error *parse_key(const char *value, enum sp_top_key *key)
{
    static const char *const names[] = {"function", "line",   "file",    "module",
                                        "address",  "thread", "process", "program",
                                        "region",   "value",  NULL};
    int index = 0;
    SP_TRY(sp_parse_choice("--by", value, names, &index));
    *key = (enum sp_top_key)index;
    return NULL;
}

static struct sp_error *parse_leader(const char *value, enum sp_top_key *key)
{
    static const char *const names[] = {"function", "module", "thread", "process", "program", NULL};
    int index = 0;
    SP_TRY(sp_parse_choice("--by", value, names, &index));
    return parse_key(value, key);
}

static struct sp_error *parse_step(const char *value, int64_t *step_ns)
{
    uint64_t ns;
    SP_TRY(sp_parse_seconds("--step", value, &ns));
    if (ns < SHORTEST_STEP_NS)
        return sp_error_usage("--step takes a microsecond or more, such as 0.5 or 10ms, not '%s'",
                              value);
    *step_ns = (int64_t)ns;
    return NULL;
}

static struct sp_error *parse_waits_key(const char *value, bool *by_lock)
{
    static const char *const names[] = {"line", "lock", NULL};
    int index = 0;
    SP_TRY(sp_parse_choice("--by", value, names, &index));
    *by_lock = index == 1;
    return NULL;
}

static struct sp_error *parse_slowest(const char *value, double *percent)
{
    SP_TRY(sp_parse_percent("--slowest", value, 50, percent));
    if (*percent <= 0)
        return sp_error_usage("--slowest takes a percentage above 0, not '%s'", value);
    return NULL;
}

static struct sp_error *take_option(struct report_request *request, int option, const char *value)
{
    struct sp_report_options *options = &request->report;
    switch (option) {
    case OPTION_FORMAT:
        return sp_parse_report_format(value, &request->printer.format);
    case OPTION_BY:
        return parse_key(value, &options->by);
    case OPTION_WAITS_BY:
        return parse_waits_key(value, &options->by_lock);
    case OPTION_SLOWEST:
        return parse_slowest(value, &options->slowest_percent);
    case OPTION_SORT:
        return sp_parse_sort(value, &options->sort_by_total);
    case 'n':
        request->has_limit = true;
        return parse_amount("--limit", value, &options->limit);
    case OPTION_LIVE:
        request->is_live = true;
        return NULL;
    case OPTION_LEADER:
        return parse_leader(value, &options->by);
    case OPTION_STEP:
        return parse_step(value, &options->step_ns);
    case OPTION_INVERTED:
        options->inverted = true;
        return NULL;
    case OPTION_MIN_PERCENT:
        request->has_least_percent = true;
        return sp_parse_percent("--min-percent", value, 100, &options->least_percent);
    case OPTION_DEPTH:
        return parse_amount("--depth", value, &options->most_depth);
    case OPTION_ASM:
        options->shows_instructions = true;
        return NULL;
    case OPTION_CONTEXT:
        options->has_context = true;
        return parse_amount("--context", value, &options->context_lines);
    case OPTION_SOURCE_MAP:
        SP_TRY(sp_check_source_map(value));
        return sp_vector_push(&options->source_maps, value);
    default:
        return sp_profile_option(&request->profile, option, value);
    }
}

static struct sp_error *print_report(const struct command *command, struct report_request *request,
                                     const char *path)
{
    if (sp_printer_is_prose(&request->printer) && !request->has_limit)
        request->report.limit = command->limit;
    if (sp_printer_is_prose(&request->printer) && !request->has_least_percent)
        request->report.least_percent = command->least_percent;
    struct sp_filter *filter = &request->profile.filter;
    filter->regions_suffice = request->report.by == SP_TOP_REGION || command->compares_calls;
    /* A report on waits reads all of wall time in any case. */
    if (command->event && filter->event && strcmp(filter->event, command->event) != 0 &&
        strcmp(filter->event, "wall") != 0)
        return sp_error_usage("this report shows the event %s, not --event %s", command->event,
                              filter->event);
    if (command->event)
        filter->event = command->event;
    SP_AUTO_OPEN_PROFILE struct sp_open_profile opened = {0};
    enum sp_scope scope = command->shows_everything ? SP_SCOPE_EVERYTHING : SP_SCOPE_ONE_EVENT;
    if (command->compares_calls)
        scope = SP_SCOPE_ALL_EVENTS;
    SP_TRY(sp_cli_open_profile(&request->profile, path, scope, &opened));
    SP_TRY(command->report(&(struct sp_report){opened.selection, opened.profile, &request->report,
                                               &request->printer, sp_cli_notice, opened.database,
                                               &request->profile.analysis.ingest.search}));
    if (command->shows_everything)
        return NULL;
    return sp_cli_mention_warnings(opened.profile, NULL);
}

static struct sp_error *show_live(struct report_request *request, const char *path)
{
    if (request->printer.format != SP_FORMAT_TABLE)
        return sp_error_usage("--live draws on the terminal, and has no other --format");
    return sp_top_live(path, &request->profile.analysis.ingest, &request->profile.filter,
                       &request->report);
}

static struct sp_error *run(const struct command *command, int argc, char **argv)
{
    __attribute__((cleanup(free_request))) struct report_request request = {
        .report.context_lines = DEFAULT_CONTEXT_LINES,
        .printer = sp_printer_standard(),
    };
    for (int option;;) {
        SP_TRY(sp_next_option(argc, argv, command->limit ? ":hn:" : ":h", command->long_options,
                              &option));
        if (option == -1)
            break;
        if (option == 'h') {
            printf("%s  --format FORMAT      table (the default), csv or json\n\n%s", command->help,
                   SP_PROFILE_OPTIONS_HELP);
            return NULL;
        }
        SP_TRY(take_option(&request, option, optarg));
    }
    const char *operands[] = {"PROFILE", command->takes_pattern ? "REGEX" : NULL, NULL};
    if (command->compares_calls)
        operands[1] = "REGION";
    SP_TRY(sp_expect_operands(argc, argv, operands));
    request.report.pattern = argv[optind + 1];
    if (request.is_live)
        return show_live(&request, argv[optind]);
    return print_report(command, &request, argv[optind]);
}

struct sp_error *sp_command_info(int argc, char **argv, enum sp_exit_status *status)
{
    (void)status;
    const struct command command = {
        .report = sp_report_info,
        .help = "Usage: sp-analyze info PROFILE [OPTION]...\n"
                "Shows what was recorded in each run, and how far to trust it.\n\n",
        .long_options = LONG_OPTIONS(),
        .shows_everything = true,
    };
    return run(&command, argc, argv);
}

struct sp_error *sp_command_top(int argc, char **argv, enum sp_exit_status *status)
{
    (void)status;
    const struct command command = {
        .report = sp_report_top,
        .help =
            "Usage: sp-analyze top PROFILE [OPTION]...\n"
            "Ranks functions by cost. Self is their own code; total adds what they call.\n\n"
            "  --by WHAT            function (the default), line, address, file, module,\n"
            "                       thread, process, program (processes of one name),\n"
            "                       region (calls and their durations),\n"
            "                       or value (of the arguments that --values read)\n"
            "  --sort COST          self (the default) or total\n"
            "  -n, --limit N        at most N rows, or 0 for all (default: 25 in a table)\n"
            "  --live               full screen: the last 5 s (or --from -SECONDS) of a growing\n"
            "                       spool, a rotated series or a pipe\n",
        .long_options = LONG_OPTIONS({"by", required_argument, NULL, OPTION_BY},
                                     {"sort", required_argument, NULL, OPTION_SORT},
                                     {"live", no_argument, NULL, OPTION_LIVE}, LIMIT_OPTION, ),
        .limit = 25,
    };
    return run(&command, argc, argv);
}

struct sp_error *sp_command_timeline(int argc, char **argv, enum sp_exit_status *status)
{
    (void)status;
    const struct command command = {
        .report = sp_report_timeline,
        .help = "Usage: sp-analyze timeline PROFILE [OPTION]...\n"
                "Draws the cost over time, with what cost most in each step.\n\n"
                "  --step SECONDS       the time of one row, such as 1 or 100ms (default: a round\n"
                "                       one that gives up to 40 rows)\n"
                "  --by WHAT            the leading function (the default), module, thread,\n"
                "                       process or program\n",
        .long_options = LONG_OPTIONS({"step", required_argument, NULL, OPTION_STEP},
                                     {"by", required_argument, NULL, OPTION_LEADER}, ),
    };
    return run(&command, argc, argv);
}

struct sp_error *sp_command_tree(int argc, char **argv, enum sp_exit_status *status)
{
    (void)status;
    const struct command command = {
        .report = sp_report_tree,
        .help = "Usage: sp-analyze tree PROFILE [OPTION]...\n"
                "Shows the call tree, costliest branch first.\n\n"
                "  --inverted           start at the hot functions, and branch to their callers\n"
                "  --min-percent P      leave out branches under P% (default: 1 in a table)\n"
                "  --depth N            at most N levels\n",
        .long_options = LONG_OPTIONS({"inverted", no_argument, NULL, OPTION_INVERTED},
                                     {"min-percent", required_argument, NULL, OPTION_MIN_PERCENT},
                                     {"depth", required_argument, NULL, OPTION_DEPTH}, ),
        .least_percent = 1,
    };
    return run(&command, argc, argv);
}

struct sp_error *sp_command_waits(int argc, char **argv, enum sp_exit_status *status)
{
    (void)status;
    const struct command command = {
        .report = sp_report_waits,
        .help = "Usage: sp-analyze waits PROFILE [OPTION]...\n"
                "Shows where threads were blocked and why, who ended those waits, and what that\n"
                "thread did meanwhile. Record with sp-rec --off-cpu.\n\n"
                "  --by WHAT            line (the default) or lock\n"
                "  -n, --limit N        at most N rows, or 0 for all (default: 10 in a table)\n",
        .long_options =
            LONG_OPTIONS({"by", required_argument, NULL, OPTION_WAITS_BY}, LIMIT_OPTION, ),
        .event = "off-cpu",
        .limit = 10,
    };
    return run(&command, argc, argv);
}

struct sp_error *sp_command_slow(int argc, char **argv, enum sp_exit_status *status)
{
    (void)status;
    const struct command command = {
        .report = sp_report_slow,
        .help = "Usage: sp-analyze slow PROFILE REGION [OPTION]...\n"
                "Ranks the functions and waits that make the slowest calls of a region slower\n"
                "than the typical ones. REGION is a name, a path or a glob. Record with\n"
                "sp-rec --regions --off-cpu.\n\n"
                "  --slowest PERCENT    the calls that count as slow (default: 1, and those\n"
                "                       nearly as slow)\n"
                "  -n, --limit N        at most N rows, or 0 for all (default: 10 in a table)\n",
        .long_options =
            LONG_OPTIONS({"slowest", required_argument, NULL, OPTION_SLOWEST}, LIMIT_OPTION, ),
        .compares_calls = true,
        .limit = 10,
    };
    return run(&command, argc, argv);
}

#define MATCHES_HELP                                                                               \
    "REGEX is a function's exact name, or an extended regular expression.\n\n"                     \
    "  -n, --limit N        at most N functions, or 0 for all (default: 5 in a table)\n"

struct sp_error *sp_command_callers(int argc, char **argv, enum sp_exit_status *status)
{
    (void)status;
    const struct command command = {
        .report = sp_report_callers,
        .help = "Usage: sp-analyze callers PROFILE REGEX [OPTION]...\n"
                "Shows who calls each matching function, and what it calls.\n" MATCHES_HELP,
        .long_options = LONG_OPTIONS(LIMIT_OPTION, ),
        .takes_pattern = true,
        .limit = 5,
    };
    return run(&command, argc, argv);
}

struct sp_error *sp_command_annotate(int argc, char **argv, enum sp_exit_status *status)
{
    (void)status;
    const struct command command = {
        .report = sp_report_annotate,
        .help = "Usage: sp-analyze annotate PROFILE REGEX [OPTION]...\n"
                "Shows the source lines of each matching function, with their cost.\n" MATCHES_HELP
                "  --asm                show each instruction, among its source lines\n"
                "  --source-map OLD=NEW read the sources that were under OLD from under NEW\n"
                "  --context N          lines to show around each sampled one (default: 3);\n"
                "                       with --asm, instructions (default: all)\n",
        .long_options =
            LONG_OPTIONS({"source-map", required_argument, NULL, OPTION_SOURCE_MAP},
                         {"asm", no_argument, NULL, OPTION_ASM},
                         {"context", required_argument, NULL, OPTION_CONTEXT}, LIMIT_OPTION, ),
        .takes_pattern = true,
        .limit = 5,
    };
    return run(&command, argc, argv);
}
