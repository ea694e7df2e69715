#include "recorder/backend/preload/preload.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "formats/base/clock.h"
#include "recorder/agent/environment.h"
#include "recorder/agent/lines.h"
#include "recorder/agent/program.h"
#include "recorder/backend/preload/library.h"
#include "recorder/backend/preload/link.h"
#include "recorder/backend/preload/translator.h"

#define ROUND_INTERVAL_NS (50 * SP_NS_PER_MS)
#define RECLAIM_INTERVAL_NS SP_NS_PER_SECOND

struct agent_backend {
    struct sp_backend backend;
    struct sp_agent_library library;
    struct sp_agent_link link;
    struct sp_translator translator;
    size_t next_record;
    uint64_t reclaimed_ns;
    char **environment;
    char command_path[PATH_MAX];
    enum sp_obstacle command_obstacle;
    uint32_t command_pid;
    uint64_t command_cpu_time_ns; /* 0 until it is reaped */
};

static struct agent_backend *agent_of(struct sp_backend *backend)
{
    return SP_CONTAINER_OF(backend, struct agent_backend, backend);
}

static struct sp_error *describe_event(struct sp_sink *sink, uint32_t id, const char *name,
                                       const char *unit)
{
    const struct sp_record record = {.type = SP_RECORD_EVENT, .event = {id, name, unit, 0}};
    return sink->take(sink, &record);
}

static struct sp_error *describe(struct sp_backend *backend, struct sp_sink *sink)
{
    const struct sp_agent_options *options = &agent_of(backend)->translator.options;
    if (options->timer_period_ns)
        SP_TRY(describe_event(sink, options->cpu_event, "cpu", "nanoseconds"));
    if (options->heap_interval)
        SP_TRY(describe_event(sink, options->heap_event, "heap", "bytes"));
    if (options->heap_interval <= 1)
        return NULL;
    /* The weights cannot tell: a large block stands only for itself. */
    const struct sp_record record = {
        .type = SP_RECORD_NOTE,
        .note = {.severity = SP_SEVERITY_INFO,
                 .kind = "sampled_heap",
                 .subject = "",
                 .advice = "the allocations were only sampled; --heap=1 takes them all"}};
    return sink->take(sink, &record);
}

/* The environment that loads the agent into the command. */
static struct sp_error *make_environment(struct agent_backend *agent, char *const *command,
                                         char ***environment)
{
    if (sp_find_program(command[0], getenv("PATH"), agent->command_path))
        agent->command_obstacle = sp_program_obstacle(agent->command_path);
    else
        snprintf(agent->command_path, sizeof agent->command_path, "%s", command[0]);

    char address[SP_AGENT_ADDRESS_SIZE];
    snprintf(address, sizeof address, "%0*x.%0*x.%x:%" PRIx64 ":%s", SP_FORBIDDEN_CALLS_DIGITS, 0,
             SP_FILTER_COUNT_DIGITS, sp_count_filters(), agent->link.segment_id, agent->link.cookie,
             agent->library.path);
    free(agent->environment);
    agent->environment = calloc(sp_environment_room(environ, address), sizeof(char *));
    SP_TRY_ALLOC(agent->environment);
    bool can_load = agent->command_obstacle != SP_OBSTACLE_FOREIGN;
    sp_edit_environment(environ, agent->library.path, can_load ? address : NULL,
                        agent->environment);
    *environment = agent->environment;
    return NULL;
}

static struct sp_error *follow_command(struct sp_backend *backend, pid_t pid, char *const *command,
                                       char ***environment)
{
    struct agent_backend *agent = agent_of(backend);
    struct sp_translator *translator = &agent->translator;
    SP_TRY(make_environment(agent, command, environment));
    translator->now_ns = sp_clock_ns(CLOCK_MONOTONIC);
    translator->paused_ns = translator->now_ns;
    agent->command_pid = pid;
    return sp_expect_program(translator, pid, 0, agent->command_path, agent->command_obstacle,
                             translator->now_ns);
}

/* A running program joins the channel, and starts its timers, by itself. */
static struct sp_error *leave_to_program(struct sp_backend *backend)
{
    agent_of(backend)->translator.now_ns = sp_clock_ns(CLOCK_MONOTONIC);
    return NULL;
}

static bool is_alive(uint32_t tid)
{
    return kill((pid_t)(tid & INT32_MAX), 0) == 0 || errno != ESRCH;
}

static struct sp_error *drain(struct agent_backend *agent)
{
    sp_agent_link_begin_drain(&agent->link);
    SP_TRY(sp_channel_drain(&agent->link.channel, &agent->translator.inbox));
    if (agent->link.wide_channel.header)
        SP_TRY(sp_channel_drain(&agent->link.wide_channel, &agent->translator.inbox));
    SP_TRY(sp_convert_ids(&agent->translator));
    sp_agent_link_end_drain(&agent->link);
    return NULL;
}

static struct sp_error *collect(struct agent_backend *agent, uint64_t before_ns)
{
    if (before_ns - agent->reclaimed_ns > RECLAIM_INTERVAL_NS) {
        agent->reclaimed_ns = before_ns;
        sp_channel_reclaim(&agent->link.channel, is_alive);
        sp_channel_reclaim(&agent->link.wide_channel, is_alive);
    }
    SP_TRY(drain(agent));
    if (!agent->translator.options.timer_period_ns)
        return NULL;
    /* Whatever was unmapped before this reading is in a list that the second drain finds. */
    SP_TRY(sp_read_sampled_maps(&agent->translator));
    return drain(agent);
}

static struct sp_error *begin_round(struct sp_backend *backend, uint64_t before_ns, bool last)
{
    struct agent_backend *agent = agent_of(backend);
    struct sp_translator *translator = &agent->translator;
    uint64_t since_ns = ++translator->now_ns;
    agent->next_record = 0;
    SP_TRY(sp_translator_begin_round(translator));
    sp_poll_processes(translator, before_ns, last);
    if (last)
        SP_TRY(sp_read_silent_threads(translator, before_ns, true));
    SP_TRY(collect(agent, before_ns));
    const uint64_t *losses = agent->link.channel.header->losses;
    if (losses[SP_LOSS_SAMPLE] > translator->losses[SP_LOSS_SAMPLE])
        translator->lost_ns = sp_clock_ns(CLOCK_MONOTONIC);
    SP_TRY(sp_translate(translator, before_ns));
    SP_TRY(sp_report_losses(translator, losses, since_ns));
    if (last && agent->command_cpu_time_ns && translator->options.timer_period_ns)
        SP_TRY(sp_reap_process(translator, agent->command_pid, agent->command_cpu_time_ns));
    SP_TRY(sp_review_processes(translator, last));
    if (!last) {
        SP_TRY(sp_find_silent_children(translator, before_ns));
        return sp_read_silent_threads(translator, before_ns, false);
    }
    if (translator->is_paused)
        SP_TRY(sp_report_pause(translator));
    return sp_report_silence(translator);
}

static struct sp_error *next(struct sp_backend *backend, struct sp_record **record)
{
    struct agent_backend *agent = agent_of(backend);
    bool is_left = agent->next_record < agent->translator.records.count;
    *record = is_left ? &agent->translator.records.items[agent->next_record++] : NULL;
    return NULL;
}

/* Takes the time to be spread evenly over its span. */
static void cut_off_pause(const struct sp_translator *translator, struct sp_record *record)
{
    struct sp_unsampled_record *unsampled = &record->unsampled;
    uint64_t resumed_ns = sp_resumed_before(translator, record->time_ns);
    if (unsampled->start_ns >= resumed_ns)
        return;
    double share =
        (double)(record->time_ns - resumed_ns) / (double)(record->time_ns - unsampled->start_ns);
    unsampled->weight = (uint64_t)((double)unsampled->weight * share);
    unsampled->start_ns = resumed_ns;
}

/* Marks the agent's own mapping, and leaves out what was measured while the program had paused. */
static bool admit(struct sp_backend *backend, struct sp_record *record)
{
    const struct agent_backend *agent = agent_of(backend);
    if (record->type == SP_RECORD_MAP && record->map.path &&
        strstr(record->map.path, SP_AGENT_NAME)) {
        record->map.flags |= SP_MAP_AGENT;
        /* The kernel's name for a file in memory cannot be opened. */
        if (agent->library.memory_fd >= 0)
            record->map.path = agent->library.path;
    }
    bool is_measurement =
        record->type == SP_RECORD_SAMPLE || record->type == SP_RECORD_UNSAMPLED ||
        (record->type == SP_RECORD_SWITCH && record->context_switch.flags & SP_SWITCH_OUT);
    if (is_measurement && sp_is_paused_at(&agent->translator, record->time_ns))
        return false;
    if (record->type == SP_RECORD_UNSAMPLED)
        cut_off_pause(&agent->translator, record);
    return true;
}

static bool cpu_time(struct sp_backend *backend, uint64_t *total_ns)
{
    const struct sp_translator *translator = &agent_of(backend)->translator;
    if (!translator->options.timer_period_ns)
        return false;
    *total_ns = translator->ended_cpu_time_ns;
    SP_MAP_FOR_EACH (entry, &translator->processes)
        *total_ns += ((const struct sp_seen_process *)entry->pointer)->cpu_time_ns;
    *total_ns -= SP_MIN(*total_ns, translator->earlier_cpu_time_ns);
    return true;
}

static void stop(struct sp_backend *backend, uint64_t command_cpu_time_ns)
{
    agent_of(backend)->command_cpu_time_ns = command_cpu_time_ns;
    sp_agent_link_hang_up(&agent_of(backend)->link);
}

static void destroy(struct sp_backend *backend)
{
    struct agent_backend *agent = agent_of(backend);
    sp_agent_link_close(&agent->link);
    sp_agent_library_close(&agent->library);
    sp_translator_free(&agent->translator);
    free(agent->environment);
    free(agent);
}

static const struct sp_backend_operations operations = {
    .describe = describe,
    .follow_command = follow_command,
    .attach = leave_to_program,
    .start_sampling = leave_to_program,
    .begin_round = begin_round,
    .next = next,
    .admit = admit,
    .cpu_time = cpu_time,
    .stop = stop,
    .destroy = destroy,
};

/* The coarse clocks move on the kernel's tick. Where they tell nothing, it is the longest usual
 * one. */
static uint64_t find_tick_ns(void)
{
    struct timespec resolution = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    uint64_t tick_ns = sp_timespec_ns(resolution);
    if (tick_ns < SP_NS_PER_MS / 2)
        return 10 * SP_NS_PER_MS;
    return tick_ns;
}

/* Where every tick is wanted, the timer must be due at each, however little the thread has run
 * since the last. Else a thread that runs in short bursts would get less than its share of them. */
static uint64_t choose_timer_period(const struct sp_agent_options *options)
{
    enum {
        SHORTEST_PERIOD_NS = 50000
    };
    bool wants_every_tick =
        options->timer_period_ns && options->timer_period_ns <= options->tick_ns;
    if (wants_every_tick)
        return SHORTEST_PERIOD_NS;
    return options->timer_period_ns;
}

struct sp_error *sp_agent_backend_create(const struct sp_agent_options *options,
                                         struct sp_backend **backend)
{
    struct agent_backend *agent = calloc(1, sizeof *agent);
    SP_TRY_ALLOC(agent);
    agent->translator.options = *options;
    agent->translator.options.tick_ns = find_tick_ns();
    agent->translator.is_paused = agent->translator.was_paused = options->paused;
    agent->link.wake_fd = -1;
    const struct sp_channel_settings settings = {
        .timer_period_ns = choose_timer_period(&agent->translator.options),
        .heap_interval = options->heap_interval,
        .stack_size = SP_MIN(options->stack_size, SP_MAX_STACK_BYTES),
        .regions = options->regions,
        .pausing = options->paused,
        .python = options->python,
    };
    struct sp_error *error = NULL;
    if (options->is_linked)
        agent->library = (struct sp_agent_library){.memory_fd = -1, .directory_fd = -1};
    else
        error = sp_agent_library_install(options->heap_interval ? SP_HOOKS_ALL : SP_HOOKS_BUT_HEAP,
                                         &agent->library);
    if (!error)
        error = sp_agent_link_open(&agent->link, settings);
    if (error) {
        destroy(&agent->backend);
        return error;
    }
    agent->backend = (struct sp_backend){
        .operations = &operations,
        .traits = {.name = "signal",
                   .stack_size = options->stack_size,
                   .reports_command_lines = true,
                   .lists_mappings = true,
                   .has_channel = true,
                   .channel_id = agent->link.segment_id},
        .wake_fd = agent->link.wake_fd,
        .longest_interval_ns = ROUND_INTERVAL_NS,
    };
    *backend = &agent->backend;
    return NULL;
}
