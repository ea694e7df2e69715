/* What the user is told of all that the agent has missed. */
#include <stdio.h>

#include "formats/base/interner.h"
#include "recorder/agent/python_layout.h"
#include "recorder/backend/preload/translator.h"

enum {
    MOST_NOTES = 100
};

struct sp_error *sp_warn(struct sp_translator *translator, const char *kind, const char *subject,
                         const char *advice)
{
    if (translator->notes.count >= MOST_NOTES)
        subject = "further programs";
    uint64_t hash = sp_hash(kind, strlen(kind)) * 3 + sp_hash(subject, strlen(subject));
    if (sp_map_find(&translator->notes, hash))
        return NULL;
    SP_TRY(sp_map_set(&translator->notes, hash, 1));
    struct sp_record *record = sp_translator_add(translator, SP_RECORD_NOTE, 0, 0);
    SP_TRY_ALLOC(record);
    record->note = (struct sp_note_record){
        .severity = SP_SEVERITY_WARNING,
        .kind = kind,
        .subject = sp_arena_string(&translator->texts, subject),
        .advice = sp_arena_string(&translator->texts, advice),
    };
    SP_TRY_ALLOC(record->note.subject && record->note.advice);
    return NULL;
}

struct sp_error *sp_warn_with_perf(struct sp_translator *translator, const char *kind,
                                   const char *subject, const char *problem)
{
    const char *remedy = translator->options.perf_remedy;
    char advice[512];
    if (*remedy)
        snprintf(advice, sizeof advice, "%s; it needs perf events, which were refused (%s)",
                 problem, remedy);
    else
        snprintf(advice, sizeof advice, "%s; record it with --backend perf", problem);
    return sp_warn(translator, kind, subject, advice);
}

static struct sp_error *report_blind_spot(struct sp_translator *translator, const char *kind,
                                          const char *program, const char *cause)
{
    char problem[256];
    if (!translator->options.timer_period_ns) {
        snprintf(problem, sizeof problem,
                 "%s, so its allocations, frees, regions and pauses are not recorded", cause);
        return sp_warn(translator, kind, program, problem);
    }
    snprintf(problem, sizeof problem, "%s, so the signal backend cannot see it", cause);
    return sp_warn_with_perf(translator, kind, program, problem);
}

static struct sp_error *report_unseen(struct sp_translator *translator, const char *program,
                                      const char *cause)
{
    return report_blind_spot(translator, "unseen_program", program, cause);
}

struct sp_error *sp_report_obstacle(struct sp_translator *translator,
                                    struct sp_seen_process *process, uint64_t obstacle,
                                    const char *program)
{
    bool is_sampled = obstacle == SP_OBSTACLE_OWN_MALLOC ||
                      obstacle == SP_OBSTACLE_PYTHON_VERSION ||
                      obstacle == SP_OBSTACLE_PYTHON_UNREADABLE;
    if (process && !is_sampled)
        process->is_explained = true;
    if (process && obstacle == SP_OBSTACLE_SANDBOX)
        process->is_unseen = process->has_no_timers = true;
    /* A seccomp filter may keep the agent from asking for the name. */
    if (process && !*program)
        program = process->name;
    switch (obstacle) {
    case SP_OBSTACLE_STATIC:
        return report_unseen(translator, program, "it is statically linked");
    case SP_OBSTACLE_SETUID:
        return report_unseen(translator, program, "it is setuid or setgid");
    case SP_OBSTACLE_GO:
        return report_unseen(translator, program, "it is a Go program");
    case SP_OBSTACLE_FOREIGN:
        return report_unseen(translator, program, "it is 32-bit, or for another machine");
    case SP_OBSTACLE_SIGNAL_TAKEN:
        return sp_warn_with_perf(translator, "signal_taken", program,
                                 "it took over SIGURG, the signal backend's signal, and was not "
                                 "sampled from then on");
    case SP_OBSTACLE_NO_TIMER:
        return sp_warn(translator, "no_timer", program,
                       "timer_create failed, so some of its threads were not sampled; raise "
                       "`ulimit -i`, or allow the call in the container's or service's profile");
    case SP_OBSTACLE_NO_MEMORY:
        return sp_warn(translator, "no_timer", program,
                       "there was no memory for a signal stack, so some of its threads were not "
                       "sampled; raise `ulimit -v` or `ulimit -l`");
    case SP_OBSTACLE_SANDBOX:
        return report_blind_spot(translator, "sandboxed", program,
                                 "it took a seccomp filter under which the agent had to stop");
    case SP_OBSTACLE_SANDBOXED_TIMER:
        return sp_warn_with_perf(translator, "sandboxed", program,
                                 "its seccomp filter may forbid the signal backend's timers, so "
                                 "some or all of its threads were not sampled from then on");
    case SP_OBSTACLE_HIDDEN_CHILD:
        return report_blind_spot(translator, "sandboxed", program,
                                 "it has a child with a new pid namespace and no /proc");
    case SP_OBSTACLE_PYTHON_VERSION:
        return sp_warn(translator, "no_python_frames", program, SP_UNKNOWN_PYTHON_ADVICE);
    case SP_OBSTACLE_PYTHON_UNREADABLE:
        return sp_warn(translator, "no_python_frames", program,
                       "it has only native frames; allow process_vm_readv in its seccomp profile");
    case SP_OBSTACLE_OWN_MALLOC:
        return sp_warn(translator, "own_allocator", program,
                       "it has a malloc of its own, whose allocations are not recorded; link the "
                       "allocator dynamically");
    default:
        return report_unseen(translator, program,
                             "it never loaded or reached the agent (it may have another user, root "
                             "directory, IPC namespace or seccomp filter, or have ended at once)");
    }
}

struct sp_error *sp_report_losses(struct sp_translator *translator, const uint64_t *totals,
                                  uint64_t since_ns)
{
    static const char *const subjects[SP_LOSS_COUNT] = {
        [SP_LOSS_FREE] = "frees",
        [SP_LOSS_REGION] = "region marks",
        [SP_LOSS_LIFECYCLE] = "processes, threads and mappings",
    };
    for (unsigned loss = 0; loss < SP_LOSS_COUNT; loss++) {
        uint64_t total = __atomic_load_n(&totals[loss], __ATOMIC_RELAXED);
        if (total <= translator->losses[loss] || loss == SP_LOSS_CLOCK)
            continue;
        uint64_t count = total - translator->losses[loss];
        translator->losses[loss] = total;
        if (subjects[loss]) {
            SP_TRY(sp_warn(translator, "lost_messages", subjects[loss],
                           "some are missing, as sp-rec did not empty the agent's channel in time; "
                           "check that it was not stopped, and that its output is not slow"));
            continue;
        }
        struct sp_record *record = sp_translator_add(translator, SP_RECORD_GAP, 0, 0);
        SP_TRY_ALLOC(record);
        record->gap = (struct sp_gap_record){
            .reason = SP_GAP_LOST, .start_ns = since_ns, .samples = SP_MIN(count, UINT32_MAX)};
    }
    if (!translator->inbox.malformed)
        return NULL;
    return sp_warn(
        translator, "lost_messages", "the agent's channel",
        "some messages were malformed, or from a pid namespace that /proc does not show; "
        "a recorded program may be writing through stray pointers");
}

struct sp_error *sp_report_silence(struct sp_translator *translator)
{
    const struct sp_agent_options *options = &translator->options;
    const uint64_t *counts = translator->message_counts;
    if (options->paused && !counts[SP_MESSAGE_RESUME])
        return sp_warn(translator, "never_resumed", "--paused",
                       "no program called sp_resume(), so the profile is empty");
    if (options->regions && !counts[SP_MESSAGE_REGION_BEGIN])
        SP_TRY(sp_warn(translator, "no_regions", "--regions",
                       "no program called sp_region_begin(), from spoolprof.h"));
    if (options->heap_interval > 1 && !counts[SP_MESSAGE_HEAP_SAMPLE])
        SP_TRY(sp_warn(translator, "no_allocations", "--heap",
                       "no allocation was sampled; --heap=1 takes every call of malloc"));
    return NULL;
}
