#include "recorder/target/scanner.h"

#include "formats/base/clock.h"
#include "recorder/target/snapshot.h"

/* Tasks can leave without an EXIT, such as by moving to another cgroup. */
#define ROLL_CALL_INTERVAL_NS (10 * SP_NS_PER_SECOND)

enum {
    /* A reading of every process is followed by this many times its length without one. */
    REST_FACTOR = 8,
};

struct sp_survey {
    struct sp_survey_options options;
    struct sp_tracker *tracker;
    struct sp_sink *sink;
    struct sp_map wanted;                   /* pid to the parts to read after this round */
    SP_VECTOR(struct sp_snapshot) readings; /* by time; those before `next` are used up */
    size_t next;
    bool state_is_lost;
    uint64_t stale_until_ns, resting_until_ns, roll_call_ns;
    uint32_t unreadable_pid; /* the last stranger that /proc did not show */
};

struct sp_error *sp_survey_create(const struct sp_survey_options *options,
                                  struct sp_tracker *tracker, struct sp_sink *sink,
                                  struct sp_survey **survey)
{
    SP_TRY_ALLOC(*survey = malloc(sizeof **survey));
    **survey = (struct sp_survey){
        .options = *options,
        .tracker = tracker,
        .sink = sink,
        .roll_call_ns = sp_clock_ns(CLOCK_MONOTONIC) + ROLL_CALL_INTERVAL_NS,
    };
    return NULL;
}

void sp_survey_destroy(struct sp_survey *survey)
{
    if (!survey)
        return;
    SP_FOR_EACH (reading, &survey->readings)
        sp_snapshot_free(reading);
    sp_vector_free(&survey->readings);
    sp_map_free(&survey->wanted);
    free(survey);
}

static struct sp_error *state_now(struct sp_survey *survey, const struct sp_survey_options *options,
                                  uint32_t pid, uint64_t time_ns)
{
    __attribute__((cleanup(sp_snapshot_free))) struct sp_snapshot snapshot = {0};
    SP_TRY(sp_snapshot_take(pid, SP_SNAPSHOT_WHOLE, &snapshot));
    snapshot.time_ns = time_ns;
    return sp_snapshot_state(&snapshot, options, survey->tracker, survey->sink);
}

struct sp_error *sp_survey_state(struct sp_survey *survey, uint32_t pid, uint64_t time_ns)
{
    return state_now(survey, &survey->options, pid, time_ns);
}

static struct sp_error *want(struct sp_survey *survey, uint32_t pid, unsigned parts)
{
    struct sp_map_entry *entry = sp_map_insert(&survey->wanted, pid);
    SP_TRY_ALLOC(entry);
    entry->value |= parts;
    return NULL;
}

static struct sp_error *state_due_readings(struct sp_survey *survey, uint64_t time_ns)
{
    while (survey->next < survey->readings.count &&
           survey->readings.items[survey->next].time_ns <= time_ns) {
        struct sp_snapshot *reading = &survey->readings.items[survey->next++];
        /* One that has ended since must not come back. */
        if (sp_tracker_process(survey->tracker, reading->pid))
            SP_TRY(sp_snapshot_state(reading, &survey->options, survey->tracker, survey->sink));
        sp_snapshot_free(reading);
    }
    return NULL;
}

static struct sp_error *meet_thread(struct sp_survey *survey, const struct sp_record *record)
{
    struct sp_task_status status;
    if (!sp_proc_task_status(record->pid, record->tid, &status) || sp_task_has_ended(&status))
        return NULL;
    struct sp_record thread = {.type = SP_RECORD_LIVE_THREAD,
                               .pid = record->pid,
                               .tid = record->tid,
                               .time_ns = record->time_ns,
                               .task = {.start_ns = record->time_ns, .name = status.name}};
    return survey->sink->take(survey->sink, &thread);
}

struct sp_error *sp_survey_prepare(struct sp_survey *survey, const struct sp_record *record)
{
    SP_TRY(state_due_readings(survey, record->time_ns));
    bool is_sample = record->type == SP_RECORD_SAMPLE;
    if (!is_sample && record->type != SP_RECORD_FORK && record->type != SP_RECORD_MAP &&
        record->type != SP_RECORD_THREAD_NAME)
        return NULL;
    uint32_t pid = record->type == SP_RECORD_FORK ? record->task.parent_pid : record->pid;
    const struct sp_tracked_process *process = sp_tracker_process(survey->tracker, pid);
    /* A sample without a stack may be of a task that is past its EXIT. */
    bool may_be_exiting = is_sample && record->sample.register_mask && !record->sample.stack.size;
    if (!pid || may_be_exiting)
        return NULL;
    if (process)
        return is_sample && record->tid && !sp_map_find(&process->threads, record->tid)
                   ? meet_thread(survey, record)
                   : NULL;
    bool is_our_command = pid == (uint32_t)getppid() && record->pid != pid;
    if (pid == survey->unreadable_pid || is_our_command)
        return NULL;
    /* Whether its threads are blocked now says nothing about the record's time. */
    struct sp_survey_options options = survey->options;
    options.waits = false;
    SP_TRY(state_now(survey, &options, pid, record->time_ns));
    if (!sp_tracker_process(survey->tracker, pid))
        survey->unreadable_pid = pid;
    return NULL;
}

struct sp_error *sp_survey_observe(struct sp_survey *survey, const struct sp_record *record)
{
    if (record->type == SP_RECORD_GAP && record->gap.flags & SP_GAP_STATE_LOST)
        survey->state_is_lost = true;
    bool is_new_process = record->type == SP_RECORD_FORK && record->pid != record->task.parent_pid;
    if (is_new_process && record->time_ns < survey->stale_until_ns)
        return want(survey, record->pid, SP_SNAPSHOT_WHOLE);
    /* At EXEC the arguments are not in place yet. They are by the time of the vdso's MAP. */
    if (!is_new_process && record->type != SP_RECORD_EXEC && record->type != SP_RECORD_MAP)
        return NULL;
    const struct sp_tracked_process *process = sp_tracker_process(survey->tracker, record->pid);
    return process && !process->command ? want(survey, record->pid, SP_SNAPSHOT_COMMAND) : NULL;
}

static struct sp_error *read_wanted(struct sp_survey *survey)
{
    if (survey->next) {
        survey->readings.count -= survey->next;
        memmove(survey->readings.items, survey->readings.items + survey->next,
                survey->readings.count * sizeof *survey->readings.items);
        survey->next = 0;
    }
    SP_MAP_FOR_EACH (entry, &survey->wanted) {
        const struct sp_tracked_process *process =
            sp_tracker_process(survey->tracker, (uint32_t)entry->key);
        if (!process || (entry->value == SP_SNAPSHOT_COMMAND && process->command))
            continue;
        SP_TRY(sp_vector_resize(&survey->readings, survey->readings.count + 1));
        SP_TRY(sp_snapshot_take(process->pid, (unsigned)entry->value,
                                &survey->readings.items[survey->readings.count - 1]));
    }
    sp_map_free(&survey->wanted);
    return NULL;
}

struct sp_error *sp_survey_end_round(struct sp_survey *survey, uint64_t time_ns)
{
    SP_TRY(state_due_readings(survey, time_ns));
    bool read_all = survey->state_is_lost && time_ns >= survey->resting_until_ns;
    if (read_all || time_ns >= survey->roll_call_ns) {
        survey->roll_call_ns = time_ns + ROLL_CALL_INTERVAL_NS;
        SP_MAP_FOR_EACH (entry, &survey->tracker->processes)
            SP_TRY(want(survey, (uint32_t)entry->key,
                        read_all ? SP_SNAPSHOT_WHOLE : SP_SNAPSHOT_THREADS));
    }
    uint64_t spent_ns = read_all ? sp_clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    SP_TRY(read_wanted(survey));
    if (read_all) {
        spent_ns = sp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - spent_ns;
        survey->state_is_lost = false;
        survey->stale_until_ns = sp_clock_ns(CLOCK_MONOTONIC);
        survey->resting_until_ns = survey->stale_until_ns + REST_FACTOR * spent_ns;
    }
    return NULL;
}
