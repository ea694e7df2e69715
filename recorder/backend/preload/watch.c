/* Programs in which the agent never speaks, and processes that end without a word. */
#include "formats/base/clock.h"
#include "recorder/backend/preload/translator.h"

#define POLL_INTERVAL_NS (40 * SP_NS_PER_MS)
/* How long an agent may take to speak: where the file says that it will not, and otherwise. */
#define SHORT_WAIT_NS (500 * SP_NS_PER_MS)
#define LONG_WAIT_NS (20 * SP_NS_PER_SECOND)
/* A parent tells of a spawned child afterwards, so the child is remembered for this long. */
#define MEMORY_NS (5 * SP_NS_PER_SECOND)

struct sp_error *sp_meet_program(struct sp_translator *translator, struct sp_seen_process *process)
{
    SP_AUTO_FREE char *path = SP_TAKE(process->expected.path);
    /* A Go program may load the agent, but it has its own threads, signals and heap. */
    if (path && process->expected.obstacle == SP_OBSTACLE_GO)
        return sp_report_obstacle(translator, process, SP_OBSTACLE_GO, path);
    return NULL;
}

struct sp_error *sp_expect_program(struct sp_translator *translator, uint32_t pid,
                                   uint32_t caller_pid, const char *path, enum sp_obstacle obstacle,
                                   uint64_t begin_ns)
{
    /* From another pid namespace, and gone before it could be looked up. */
    if (!pid)
        return obstacle ? sp_report_obstacle(translator, NULL, obstacle, path) : NULL;
    struct sp_seen_process *process = sp_seen_process(translator, pid);
    SP_TRY_ALLOC(process);
    if (process->has_exited && process->program_ns <= begin_ns)
        SP_TRY(sp_renew_process(translator, process));
    if (!process->has_had_agent && caller_pid != pid)
        process->parent_pid = caller_pid;
    free(process->expected.path);
    SP_TRY_ALLOC(process->expected.path = strdup(path));
    process->expected.obstacle = obstacle ? obstacle : SP_OBSTACLE_NOT_LOADED;
    process->expected.since_ns = translator->now_ns;
    if (process->program_ns > begin_ns)
        return sp_meet_program(translator, process);
    return NULL;
}

static void poll_process(struct sp_seen_process *process)
{
    uint64_t time_ns;
    if (sp_read_process_clock(process->pid, &time_ns)) {
        process->is_still = process->has_exited && time_ns == process->polled_cpu_time_ns;
        process->polled_cpu_time_ns = time_ns;
        process->cpu_time_ns = SP_MAX(process->cpu_time_ns, time_ns);
    } else {
        process->gone_ns = sp_clock_ns(CLOCK_MONOTONIC);
    }
}

void sp_poll_processes(struct sp_translator *translator, uint64_t before_ns, bool last)
{
    if (!last && before_ns - translator->polled_ns < POLL_INTERVAL_NS)
        return;
    translator->polled_ns = before_ns;
    SP_MAP_FOR_EACH (entry, &translator->processes)
        if (!((struct sp_seen_process *)entry->pointer)->gone_ns)
            poll_process(entry->pointer);
}

static bool is_overdue(const struct sp_translator *translator,
                       const struct sp_seen_process *process, bool last)
{
    enum sp_obstacle obstacle = process->expected.obstacle;
    bool may_yet_load = obstacle == SP_OBSTACLE_NOT_LOADED || obstacle == SP_OBSTACLE_SETUID;
    uint64_t waited = translator->now_ns - process->expected.since_ns;
    if (last)
        return !may_yet_load || waited > SHORT_WAIT_NS;
    return waited > (may_yet_load ? LONG_WAIT_NS : SHORT_WAIT_NS);
}

/* Catches whatever the agent could not tell of, such as a handler set by a raw system call. */
struct sp_error *sp_check_coverage(struct sp_translator *translator,
                                   struct sp_seen_process *process, uint64_t cpu_time_ns)
{
    const struct sp_agent_options *options = &translator->options;
    if (!options->timer_period_ns || options->paused || !process->has_had_agent ||
        process->is_explained || translator->losses[SP_LOSS_SAMPLE])
        return NULL;
    process->is_explained = true;
    uint64_t used_ns = cpu_time_ns - SP_MIN(process->loaded_cpu_time_ns, cpu_time_ns);
    if (used_ns < SP_MAX(100 * SP_NS_PER_MS, 4 * options->timer_period_ns) ||
        process->sampled_ns > used_ns / 2)
        return NULL;
    return sp_warn_with_perf(
        translator, "unsampled_process", process->name,
        "most of its CPU time has no samples: it blocks or handles SIGURG behind "
        "libc's back, or its threads are very short or not from pthread_create");
}

static struct sp_error *give_up_waiting(struct sp_translator *translator,
                                        struct sp_seen_process *process)
{
    SP_AUTO_FREE char *path = SP_TAKE(process->expected.path);
    SP_TRY(sp_report_obstacle(translator, process, process->expected.obstacle, path));
    return sp_begin_unseen_program(translator, process, path);
}

struct sp_error *sp_reap_process(struct sp_translator *translator, uint32_t pid, uint64_t total_ns)
{
    struct sp_seen_process *process = sp_map_pointer(&translator->processes, pid);
    if (process && process->expected.path)
        SP_TRY(give_up_waiting(translator, process));
    if (!process || !process->threads.count)
        return NULL;
    uint64_t others_ns = process->children_ns;
    /* Without an agent, it may have had children that had none, and those may have had any stray.
     */
    if (process->is_unseen)
        others_ns += translator->strays_ns - process->earlier_strays_ns;
    if (total_ns > others_ns)
        process->cpu_time_ns = SP_MAX(process->cpu_time_ns, total_ns - others_ns);
    if (!process->gone_ns)
        process->gone_ns = translator->now_ns;
    return sp_end_process(translator, process);
}

static struct sp_error *review(struct sp_translator *translator, struct sp_seen_process *process,
                               bool last)
{
    /* By then all its messages have been translated. */
    bool is_gone = process->gone_ns && (last || process->gone_ns <= translator->now_ns);
    if (process->expected.path && (is_gone || is_overdue(translator, process, last)))
        SP_TRY(give_up_waiting(translator, process));
    if (is_gone || process->is_still || (last && process->has_exited)) {
        SP_TRY(sp_end_process(translator, process));
    } else if (last) {
        SP_MAP_FOR_EACH (entry, &process->threads)
            SP_TRY(sp_close_thread(translator, process, entry->pointer));
        if (process->is_unseen)
            SP_TRY(sp_settle_process(translator, process, 0, process->cpu_time_ns,
                                     SP_UNSAMPLED_NO_TIMER));
    }
    if (last && translator->options.heap_interval && process->has_had_agent &&
        !process->has_exited && !process->is_unseen)
        SP_TRY(sp_warn(translator, "heap_unfinished", process->name,
                       "it was still running when the recording ended, so its later allocations "
                       "are missing, and what it held then counts as leaked"));
    if (is_gone || last)
        return sp_check_coverage(translator, process, process->cpu_time_ns);
    return NULL;
}

struct sp_error *sp_review_processes(struct sp_translator *translator, bool last)
{
    SP_AUTO_VECTOR SP_VECTOR(struct sp_seen_process *) forgotten = {0};
    SP_MAP_FOR_EACH (entry, &translator->processes) {
        struct sp_seen_process *process = entry->pointer;
        SP_TRY(review(translator, process, last));
        if (process->gone_ns && process->gone_ns + MEMORY_NS < translator->now_ns)
            SP_TRY(sp_vector_push(&forgotten, process));
    }
    SP_FOR_EACH (process, &forgotten) {
        translator->ended_cpu_time_ns += (*process)->cpu_time_ns;
        sp_map_remove(&translator->processes, (*process)->pid);
        sp_seen_process_destroy(*process);
    }
    return NULL;
}
