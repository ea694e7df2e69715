#include "recorder/cli/arguments.h"

#include "formats/base/arguments.h"
#include "formats/base/clock.h"
#include "formats/channel/greeting.h"
#include "recorder/backend/perf/plan.h"
#include "recorder/target/pause.h"

enum {
    DEFAULT_FREQUENCY = 999,
    /* What is attached to is often a live service, and the rate is what costs it most. */
    DEFAULT_FREQUENCY_WHEN_ATTACHING = 99,
    DEFAULT_HEAP_INTERVAL = 512 << 10,
    SHORTEST_SEGMENT_MS = 100,
    SHORTEST_WAIT_PERIOD = 7, /* loops with fewer waits than this are common */
    LONGEST_WAIT_PERIOD = 1000,
};

enum long_option {
    OPTION_BACKEND = 256,
    OPTION_CACHE_SIZE,
    OPTION_CGROUP,
    OPTION_EMBED,
    OPTION_FORCE,
    OPTION_HEAP,
    OPTION_KEEP,
    OPTION_LABEL,
    OPTION_LIBRARY,
    OPTION_NO_CACHE,
    OPTION_NO_EMBED,
    OPTION_OFF_CPU,
    OPTION_PAUSED,
    OPTION_PYTHON,
    OPTION_REGIONS,
    OPTION_ROTATE,
    OPTION_SCRUB,
    OPTION_STACK_SIZE,
    OPTION_VERSION,
};

static const struct option long_options[] = {
    {"all", no_argument, NULL, 'a'},
    {"backend", required_argument, NULL, OPTION_BACKEND},
    {"cache-size", required_argument, NULL, OPTION_CACHE_SIZE},
    {"cgroup", required_argument, NULL, OPTION_CGROUP},
    {"duration", required_argument, NULL, 'd'},
    {"embed", no_argument, NULL, OPTION_EMBED},
    {"event", required_argument, NULL, 'e'},
    {"force", no_argument, NULL, OPTION_FORCE},
    {"frequency", required_argument, NULL, 'F'},
    {"heap", optional_argument, NULL, OPTION_HEAP},
    {"help", no_argument, NULL, 'h'},
    {"keep", required_argument, NULL, OPTION_KEEP},
    {"label", required_argument, NULL, OPTION_LABEL},
    {"no-cache", no_argument, NULL, OPTION_NO_CACHE},
    {"no-embed", no_argument, NULL, OPTION_NO_EMBED},
    {"off-cpu", optional_argument, NULL, OPTION_OFF_CPU},
    {"output", required_argument, NULL, 'o'},
    {"paused", no_argument, NULL, OPTION_PAUSED},
    {"period", required_argument, NULL, 'c'},
    {"pid", required_argument, NULL, 'p'},
    {"python", no_argument, NULL, OPTION_PYTHON},
    {"quiet", no_argument, NULL, 'q'},
    {"regions", no_argument, NULL, OPTION_REGIONS},
    {"rotate", required_argument, NULL, OPTION_ROTATE},
    {"scrub", no_argument, NULL, OPTION_SCRUB},
    {"stack-size", required_argument, NULL, OPTION_STACK_SIZE},
    {"version", no_argument, NULL, OPTION_VERSION},
    {SP_LIBRARY_OPTION, no_argument, NULL, OPTION_LIBRARY},
    {0},
};

struct argument_parser {
    struct sp_rec_options *options;
    struct sp_event_choice common_rate;
    bool embedding_is_chosen;
};

static struct sp_error *add_event(struct sp_rec_options *options, const char *name)
{
    struct sp_event_choice event;
    if (!sp_event_find(name, &event))
        return sp_error_usage("unknown event '%s'", name);
    for (uint32_t i = 0; i < options->event_count; i++)
        if (!strcmp(options->events[i].name, event.name))
            return sp_error_usage("the event %s is given twice", event.name);
    if (options->event_count == SP_MAX_CHOSEN_EVENTS)
        return sp_error_usage("at most %d events can be sampled", SP_MAX_CHOSEN_EVENTS);
    options->events[options->event_count++] = event;
    return NULL;
}

static struct sp_error *add_pid(struct sp_rec_options *options, const char *text)
{
    uint64_t pid;
    SP_TRY(sp_parse_count("-p", text, 1, INT32_MAX, &pid));
    return sp_vector_push(&options->target.pids, (uint32_t)pid);
}

static struct sp_error *add_each(struct sp_rec_options *options, const char *list,
                                 struct sp_error *(*add)(struct sp_rec_options *, const char *))
{
    SP_AUTO_FREE char *copy = strdup(list);
    SP_TRY_ALLOC(copy);
    for (char *rest = copy; rest;)
        SP_TRY(add(options, strsep(&rest, ",")));
    return NULL;
}

static struct sp_error *set_rate(struct argument_parser *parser, bool is_period, const char *text)
{
    struct sp_rec_options *options = parser->options;
    struct sp_event_choice *event =
        options->event_count ? &options->events[options->event_count - 1] : &parser->common_rate;
    event->frequency = 0;
    event->period = 0;
    if (is_period)
        return sp_parse_count("-c", text, 1, INT64_MAX, &event->period);
    return sp_parse_count("-F", text, 1, SP_MAX_FREQUENCY, &event->frequency);
}

static struct sp_error *set_target(struct sp_target *target, enum sp_target_kind kind)
{
    if (target->kind != SP_TARGET_COMMAND && (target->kind != kind || kind == SP_TARGET_CGROUP))
        return sp_error_usage("give only one of -p, --cgroup and -a");
    target->kind = kind;
    return NULL;
}

static struct sp_error *set_backend(struct sp_rec_options *options, const char *name)
{
    static const char *const names[] = {[SP_BACKEND_AUTO] = "auto",
                                        [SP_BACKEND_PERF] = "perf",
                                        [SP_BACKEND_SIGNAL] = "signal",
                                        [SP_BACKEND_CALLGRIND] = SP_CALLGRIND_BACKEND};
    for (options->backend = 0; options->backend < SP_COUNT_OF(names); options->backend++)
        if (!strcmp(name, names[options->backend]))
            return NULL;
    return sp_error_usage("--backend takes auto, perf, signal or callgrind, not '%s'", name);
}

static struct sp_error *set_stack_size(struct sp_rec_options *options, const char *text)
{
    uint64_t size;
    SP_TRY(sp_parse_size("--stack-size", text, SP_SMALLEST_STACK_COPY, SP_MAX_STACK_BYTES, &size));
    options->stack_size = (uint32_t)SP_MIN((size + 7) / 8 * 8, SP_LARGEST_STACK_COPY);
    return NULL;
}

/* A key that is given again takes the later value. */
static struct sp_error *add_label(struct sp_rec_options *options, const char *label)
{
    size_t key_length = strcspn(label, "=");
    if (!key_length || !label[key_length])
        return sp_error_usage("--label takes KEY=VALUE, not '%s'", label);
    SP_FOR_EACH (earlier, &options->labels)
        if (!strncmp(*earlier, label, key_length + 1)) {
            *earlier = label;
            return NULL;
        }
    return sp_vector_push(&options->labels, label);
}

static struct sp_error *parse_length(const char *option, const char *text, unsigned least_ms,
                                     uint64_t *ns)
{
    SP_TRY(sp_parse_seconds(option, text, ns));
    if (*ns < least_ms * SP_NS_PER_MS)
        return sp_error_usage("%s takes at least %u ms, not '%s'", option, least_ms, text);
    return NULL;
}

static bool is_prime(uint64_t number)
{
    for (uint64_t divisor = 2; divisor < number; divisor++)
        if (number % divisor == 0)
            return false;
    return true;
}

/* A period that shares a factor with the number of waits in a loop would never meet some of them.
 */
static struct sp_error *set_off_cpu(struct sp_rec_options *options, const char *text)
{
    uint64_t period = 1;
    if (text)
        SP_TRY(sp_parse_count("--off-cpu", text, 1, LONGEST_WAIT_PERIOD, &period));
    if (period > 1)
        period = SP_MAX(period, SHORTEST_WAIT_PERIOD);
    while (!is_prime(period))
        period++;
    options->off_cpu = true;
    options->wait_period = (uint32_t)period;
    return NULL;
}

static bool *flag_of(struct sp_rec_options *options, int option)
{
    switch (option) {
    case 'h':
        return &options->wants_help;
    case 'q':
        return &options->quiet;
    case OPTION_FORCE:
        return &options->force;
    case OPTION_NO_CACHE:
        return &options->capture.no_cache;
    case OPTION_PAUSED:
        return &options->paused;
    case OPTION_PYTHON:
        return &options->python;
    case OPTION_REGIONS:
        return &options->regions;
    case OPTION_SCRUB:
        return &options->capture.scrub;
    default:
        return &options->wants_version;
    }
}

static struct sp_error *take_option(struct argument_parser *parser, int option, const char *value)
{
    struct sp_rec_options *options = parser->options;
    switch (option) {
    case 'a':
        return set_target(&options->target, SP_TARGET_ALL);
    case 'c':
    case 'F':
        return set_rate(parser, option == 'c', value);
    case 'd':
        return parse_length("-d", value, 1, &options->duration_ns);
    case 'e':
        return add_each(options, value, add_event);
    case 'o':
        options->output = value;
        if (*value)
            return NULL;
        return sp_error_usage("-o needs a file name");
    case 'p':
        SP_TRY(set_target(&options->target, SP_TARGET_PIDS));
        return add_each(options, value, add_pid);
    case OPTION_BACKEND:
        return set_backend(options, value);
    case OPTION_CACHE_SIZE:
        return sp_parse_size("--cache-size", value, 1, INT64_MAX, &options->capture.cache_limit);
    case OPTION_CGROUP:
        options->target.cgroup = value;
        return set_target(&options->target, SP_TARGET_CGROUP);
    case OPTION_EMBED:
    case OPTION_NO_EMBED:
        options->capture.embed = option == OPTION_EMBED;
        parser->embedding_is_chosen = true;
        return NULL;
    case OPTION_HEAP:
        options->heap_interval = DEFAULT_HEAP_INTERVAL;
        if (value)
            return sp_parse_size("--heap", value, 1, UINT64_C(1) << 40, &options->heap_interval);
        return NULL;
    case OPTION_KEEP:
        return sp_parse_count("--keep", value, 1, UINT32_MAX, &options->keep);
    case OPTION_LABEL:
        return add_label(options, value);
    case OPTION_LIBRARY:
        options->target.keeper_pid = (uint32_t)getppid();
        return NULL;
    case OPTION_OFF_CPU:
        return set_off_cpu(options, value);
    case OPTION_ROTATE:
        return parse_length("--rotate", value, SHORTEST_SEGMENT_MS, &options->rotate_ns);
    case OPTION_STACK_SIZE:
        return set_stack_size(options, value);
    default:
        *flag_of(options, option) = true;
        return NULL;
    }
}

static struct sp_error *complete_events(struct argument_parser *parser)
{
    const uint64_t shortest_period_ns = SP_NS_PER_SECOND / SP_MAX_FREQUENCY;
    struct sp_rec_options *options = parser->options;
    if (!options->event_count)
        SP_TRY(add_event(options, "cpu"));
    if (!parser->common_rate.frequency && !parser->common_rate.period) {
        bool attaches =
            options->target.kind != SP_TARGET_COMMAND && !sp_rec_serves_library(options);
        parser->common_rate.frequency =
            attaches ? DEFAULT_FREQUENCY_WHEN_ATTACHING : DEFAULT_FREQUENCY;
    }
    for (uint32_t i = 0; i < options->event_count; i++) {
        struct sp_event_choice *event = &options->events[i];
        if (!event->frequency && !event->period) {
            event->frequency = parser->common_rate.frequency;
            event->period = parser->common_rate.period;
        }
        if (sp_event_is_cpu(event) && event->period && event->period < shortest_period_ns)
            return sp_error_usage("-c for the event cpu takes nanoseconds, at least %u",
                                  (unsigned)shortest_period_ns);
    }
    return NULL;
}

static struct sp_error *check_python(const struct sp_rec_options *options)
{
    if (options->target.kind != SP_TARGET_COMMAND && options->target.kind != SP_TARGET_PIDS)
        return sp_error_usage("--python works with a command or -p, not with --cgroup or -a");
    if (options->event_count > 1 || !sp_event_is_cpu(&options->events[0]))
        return sp_error_usage("--python works with the event cpu, and no other");
    if (!SP_CAN_PAUSE && !sp_rec_samples_python_inside(options))
        return sp_error_usage("--python works with -p or --backend perf only on x86-64");
    return NULL;
}

static struct sp_error *check_combination(const struct sp_rec_options *options)
{
    if (!options->command && options->target.kind == SP_TARGET_COMMAND)
        return sp_error_usage("give a command to record, or -p, --cgroup or -a");
    if (sp_rec_serves_library(options) &&
        (options->command || options->target.pids.count != 1 || !strcmp(options->output, "-")))
        return sp_error_usage("a program that records itself can give no command, -p or -o -");
    if (options->keep && !options->rotate_ns)
        return sp_error_usage("--keep needs --rotate");
    if (options->rotate_ns && !strcmp(options->output, "-"))
        return sp_error_usage("--rotate needs a file name, not -o -");
    if (sp_rec_needs_agent(options) && options->target.kind != SP_TARGET_COMMAND)
        return sp_error_usage("--heap, --regions and --paused load a library into a command as it "
                              "starts, so they do not work with -p, --cgroup or -a");
    if (options->python)
        SP_TRY(check_python(options));
    if (options->backend == SP_BACKEND_SIGNAL && sp_rec_needs_perf_for(options))
        return sp_error_usage("--backend signal does not support %s",
                              sp_rec_needs_perf_for(options));
    return NULL;
}

/* NULL if every option has a meaning where nothing is sampled. */
static const char *option_for_sampling(const struct argument_parser *parser)
{
    const struct sp_rec_options *options = parser->options;
    const struct sp_event_choice *event = &options->events[0];
    if (options->target.kind != SP_TARGET_COMMAND)
        return "-p, --cgroup and -a";
    if (options->event_count > 1 ||
        (options->event_count && strcmp(event->name, "instructions") != 0))
        return "events other than instructions";
    if (event->frequency || event->period || parser->common_rate.frequency ||
        parser->common_rate.period || options->stack_size)
        return "-F, -c and --stack-size";
    if (options->duration_ns || options->rotate_ns)
        return "-d and --rotate";
    if (options->off_cpu || options->heap_interval || options->python)
        return "--off-cpu, --heap and --python";
    if (options->capture.scrub)
        return "--scrub; its spool holds names and command lines, and no memory";
    return NULL;
}

struct sp_error *sp_rec_options_parse(int argc, char **argv, struct sp_rec_options *options)
{
    *options = (struct sp_rec_options){.output = "raw.bin"};
    struct argument_parser parser = {.options = options};
    for (int option;;) {
        SP_TRY(sp_next_option(argc, argv, "+:ac:d:e:F:ho:p:q", long_options, &option));
        if (option < 0)
            break;
        SP_TRY(take_option(&parser, option, optarg));
        if (options->wants_help || options->wants_version)
            return NULL;
    }
    options->command = optind < argc ? argv + optind : NULL;
    if (!parser.embedding_is_chosen)
        options->capture.embed = !strcmp(options->output, "-");
    bool counts = options->backend == SP_BACKEND_CALLGRIND;
    if (counts && option_for_sampling(&parser))
        return sp_error_usage("--backend callgrind does not support %s",
                              option_for_sampling(&parser));
    SP_TRY(complete_events(&parser));
    SP_TRY(check_combination(options));
    if (counts)
        return sp_callgrind_command_make(options->command, options->paused, &options->callgrind);
    return NULL;
}

void sp_rec_options_free(struct sp_rec_options *options)
{
    sp_vector_free(&options->target.pids);
    sp_vector_free(&options->labels);
    sp_arena_free(&options->callgrind.storage);
}
