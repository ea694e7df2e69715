#include "recorder/session/pipeline.h"

#include <stdio.h>

#include "formats/base/clock.h"
#include "formats/base/command_line.h"
#include "recorder/backend/perf/perf.h"
#include "recorder/backend/preload/preload.h"
#include "recorder/session/notice.h"
#include "recorder/target/stack_cut.h"

enum {
    MOST_PRINTED_NOTES = 20,
    /* Attachments can wait, so they get only the start of the output's buffer, a piece a round. */
    ATTACHMENT_BACKLOG = 4 << 20,
    /* Once a segment's end waits for them, they may put the output behind, which hurries it. */
    AWAITED_ATTACHMENT_BACKLOG = 12 << 20,
    ATTACHMENT_BYTES_A_ROUND = 1 << 20,
};

static struct sp_error *print_note(struct sp_pipeline *pipeline, const struct sp_note_record *note)
{
    size_t printed = pipeline->printed_notes.keys.count;
    if ((note->severity == SP_SEVERITY_INFO && !pipeline->prints_info) ||
        printed >= MOST_PRINTED_NOTES)
        return NULL;
    const char *subject = note->subject ? note->subject : "";
    char key[512];
    snprintf(key, sizeof key, "%s %s", note->kind, subject);
    uint32_t number;
    SP_TRY(sp_intern_string(&pipeline->printed_notes, key, &number));
    if (number == printed)
        sp_rec_notice("%s%s%s", subject, *subject ? ": " : "", note->advice);
    return NULL;
}

static struct sp_error *encode(struct sp_pipeline *pipeline, const struct sp_record *record)
{
    if (record->type == SP_RECORD_NOTE)
        SP_TRY(print_note(pipeline, &record->note));
    else if (record->type == SP_RECORD_GAP && record->gap.reason == SP_GAP_LOST)
        pipeline->lost_samples += record->gap.samples;
    return sp_encoder_add(pipeline->encoder, record);
}

struct sp_error *sp_pipeline_write(struct sp_pipeline *pipeline, struct sp_record record)
{
    record.time_ns = pipeline->time_ns;
    return encode(pipeline, &record);
}

static struct sp_error *take_verbatim(struct sp_sink *sink, const struct sp_record *record)
{
    return sp_pipeline_write(SP_CONTAINER_OF(sink, struct sp_pipeline, verbatim), *record);
}

static struct sp_error *publish(struct sp_pipeline *pipeline, const struct sp_record *record)
{
    SP_TRY(sp_capture_observe(pipeline->capture, record,
                              sp_tracker_process(&pipeline->tracker, record->pid)));
    return encode(pipeline, record);
}

static struct sp_error *take_repeat(struct sp_sink *sink, const struct sp_record *record)
{
    return publish(SP_CONTAINER_OF(sink, struct sp_pipeline, repeats), record);
}

struct sp_error *sp_pipeline_report_dropped(struct sp_pipeline *pipeline)
{
    struct sp_gap_record gap = pipeline->dropped;
    pipeline->dropped_samples += gap.samples;
    pipeline->dropped.samples = 0;
    return gap.samples
               ? sp_pipeline_write(pipeline, (struct sp_record){.type = SP_RECORD_GAP, .gap = gap})
               : NULL;
}

static struct sp_error *report_as_unsampled(struct sp_pipeline *pipeline,
                                            const struct sp_record *dropped)
{
    const struct sp_rec_options *options = pipeline->options;
    const struct sp_sample_record *sample = &dropped->sample;
    if (sample->event >= options->event_count || !sp_event_is_cpu(&options->events[sample->event]))
        return NULL;
    struct sp_record record = {.type = SP_RECORD_UNSAMPLED,
                               .pid = dropped->pid,
                               .tid = dropped->tid,
                               .unsampled = {SP_UNSAMPLED_LOST, dropped->time_ns, sample->weight}};
    return sp_pipeline_write(pipeline, record);
}

static struct sp_error *take_sample(struct sp_pipeline *pipeline, struct sp_record *record)
{
    /* An allocation is never dropped: its program waits instead, once the rounds stop. */
    if (sp_output_backlog(pipeline->output) > SP_OUTPUT_BUFFER_BYTES &&
        !record->sample.heap_address) {
        if (!pipeline->dropped.samples)
            pipeline->dropped = (struct sp_gap_record){SP_GAP_LOST, .start_ns = record->time_ns};
        pipeline->dropped.samples++;
        return report_as_unsampled(pipeline, record);
    }
    SP_TRY(sp_pipeline_report_dropped(pipeline));
    struct sp_tracked_process *process = sp_tracker_process(&pipeline->tracker, record->pid);
    sp_cut_arguments(&record->sample, process);
    if (pipeline->scrubber)
        sp_scrub_sample(pipeline->scrubber, &record->sample, process);
    if (pipeline->options->rotate_ns && record->sample.event == pipeline->backends->wait_event)
        SP_TRY(sp_tracker_keep_wait_stack(&pipeline->tracker, record));
    pipeline->samples++;
    return publish(pipeline, record);
}

/* At the exec of a setuid or unreadable program, the kernel ends a task's events with a false EXIT,
 * before the program has any mapping. */
static struct sp_error *note_closed_program(struct sp_pipeline *pipeline,
                                            const struct sp_record *exit)
{
    const struct sp_tracked_process *process = sp_tracker_process(&pipeline->tracker, exit->pid);
    enum sp_target_kind kind = pipeline->options->target.kind;
    if (!process || process->mappings.ranges.count || process->command ||
        !pipeline->backends->perf || (kind != SP_TARGET_COMMAND && kind != SP_TARGET_PIDS))
        return NULL;
    return sp_pipeline_write(
        pipeline,
        (struct sp_record){
            .type = SP_RECORD_NOTE,
            .note = {SP_SEVERITY_WARNING, "setuid", process->name,
                     "it is setuid, setgid or unreadable, so the kernel stopped recording it and "
                     "what it starts; record it as root with --cgroup, or with -p once it runs",
                     0}});
}

static struct sp_error *take_state(struct sp_pipeline *pipeline, struct sp_record *record)
{
    SP_AUTO_BUFFER struct sp_buffer program = {0};
    if (record->type == SP_RECORD_COMMAND && pipeline->scrubber && record->task.name)
        SP_TRY_ALLOC(record->task.name = sp_without_arguments(record->task.name, &program));
    if (record->type == SP_RECORD_MAP)
        SP_TRY(sp_capture_identify(pipeline->capture, record));
    if (record->type == SP_RECORD_GAP)
        record->gap.start_ns =
            SP_MIN(SP_MAX(record->gap.start_ns, pipeline->recording.start_ns), record->time_ns);
    if (record->type == SP_RECORD_EXIT) {
        SP_TRY(note_closed_program(pipeline, record));
        SP_TRY(publish(pipeline, record));
        return sp_tracker_apply(&pipeline->tracker, record);
    }
    SP_TRY(sp_tracker_apply(&pipeline->tracker, record));
    SP_TRY(sp_survey_observe(pipeline->survey, record));
    return publish(pipeline, record);
}

/* A thread that was born while /proc was being read is stated there and in the ring. */
static bool is_known_thread(const struct sp_pipeline *pipeline, const struct sp_record *fork)
{
    const struct sp_tracked_process *process = sp_tracker_process(&pipeline->tracker, fork->pid);
    return process && fork->pid == fork->task.parent_pid &&
           sp_map_find(&process->threads, fork->tid);
}

static struct sp_error *take_fork(struct sp_pipeline *pipeline, struct sp_record *fork)
{
    if (is_known_thread(pipeline, fork))
        return NULL;
    SP_TRY(take_state(pipeline, fork));
    /* A new thread waits for its first CPU, which the kernel does not report. */
    struct sp_record wait = {
        .type = SP_RECORD_SWITCH,
        .pid = fork->pid,
        .tid = fork->tid,
        .time_ns = fork->time_ns,
        .context_switch = {SP_UNKNOWN_CPU, SP_SWITCH_OUT | SP_SWITCH_PREEMPTED}};
    return pipeline->options->off_cpu ? pipeline->news.take(&pipeline->news, &wait) : NULL;
}

static struct sp_error *take(struct sp_pipeline *pipeline, struct sp_record *record)
{
    pipeline->time_ns = record->time_ns = SP_MAX(record->time_ns, pipeline->time_ns);
    sp_encoder_advance(pipeline->encoder, pipeline->time_ns);
    if (pipeline->backends->agent && !sp_agent_admit(pipeline->backends->agent, record))
        return NULL;
    if (record->type == SP_RECORD_SAMPLE)
        return take_sample(pipeline, record);
    if (record->type == SP_RECORD_UNSAMPLED) {
        record->unsampled.start_ns =
            SP_MAX(record->unsampled.start_ns, pipeline->recording.start_ns);
        return encode(pipeline, record);
    }
    return record->type == SP_RECORD_FORK ? take_fork(pipeline, record)
                                          : take_state(pipeline, record);
}

static struct sp_error *take_news(struct sp_sink *sink, const struct sp_record *record)
{
    struct sp_record copy = *record;
    return take(SP_CONTAINER_OF(sink, struct sp_pipeline, news), &copy);
}

/* The command's own line is known without /proc, however soon it ends. */
static struct sp_error *state_own_command(struct sp_pipeline *pipeline)
{
    struct sp_record record = {.type = SP_RECORD_COMMAND,
                               .pid = pipeline->command_pid,
                               .tid = pipeline->command_pid,
                               .task.name = sp_buffer_string(&pipeline->command)};
    pipeline->command_pid = 0;
    SP_TRY_ALLOC(record.task.name);
    return take(pipeline, &record);
}

static struct sp_error *take_from_backend(void *context, struct sp_record *record)
{
    struct sp_pipeline *pipeline = context;
    record->time_ns = SP_MIN(record->time_ns, pipeline->round_end_ns);
    SP_TRY(sp_survey_prepare(pipeline->survey, record));
    SP_TRY(take(pipeline, record));
    return record->type == SP_RECORD_MAP && record->pid == pipeline->command_pid && record->pid &&
                   pipeline->backends->perf
               ? state_own_command(pipeline)
               : NULL;
}

struct sp_error *sp_pipeline_round(struct sp_pipeline *pipeline, uint64_t before_ns, bool last)
{
    pipeline->round_end_ns = before_ns;
    if (last && pipeline->backends->agent)
        sp_agent_reap_command(pipeline->backends->agent, pipeline->command_cpu_time_ns);
    SP_TRY(
        sp_backends_read_round(pipeline->backends, before_ns, last, take_from_backend, pipeline));
    SP_TRY(sp_survey_end_round(pipeline->survey, before_ns));
    pipeline->time_ns = SP_MAX(pipeline->time_ns, before_ns);
    sp_encoder_advance(pipeline->encoder, pipeline->time_ns);
    return sp_pipeline_collect(pipeline);
}

struct sp_error *sp_pipeline_collect(struct sp_pipeline *pipeline)
{
    size_t most = pipeline->awaits_files ? AWAITED_ATTACHMENT_BACKLOG : ATTACHMENT_BACKLOG;
    return sp_output_backlog(pipeline->output) < most
               ? sp_capture_collect(pipeline->capture, ATTACHMENT_BYTES_A_ROUND,
                                    &pipeline->verbatim)
               : NULL;
}

struct sp_error *sp_pipeline_prepare_end(struct sp_pipeline *pipeline)
{
    bool ready;
    SP_TRY(sp_capture_prepare_end(pipeline->capture, &ready));
    pipeline->awaits_files = !ready;
    return NULL;
}

struct sp_error *sp_pipeline_init(struct sp_pipeline *pipeline,
                                  const struct sp_rec_options *options,
                                  struct sp_backends *backends, struct sp_output *output)
{
    *pipeline = (struct sp_pipeline){.options = options,
                                     .backends = backends,
                                     .output = output,
                                     .news.take = take_news,
                                     .repeats.take = take_repeat,
                                     .verbatim.take = take_verbatim};
    bool has_wait_stacks = backends->perf && sp_perf_has_wait_stacks(backends->perf);
    struct sp_survey_options survey = {.waits = options->off_cpu,
                                       .wait_event = backends->wait_event,
                                       .stack_size = has_wait_stacks ? backends->stack_size : 0};
    SP_TRY(sp_survey_create(&survey, &pipeline->tracker, &pipeline->news, &pipeline->survey));
    SP_TRY(sp_capture_create(&options->capture, &pipeline->capture));
    return options->capture.scrub ? sp_scrubber_create(&pipeline->scrubber) : NULL;
}

void sp_pipeline_free(struct sp_pipeline *pipeline)
{
    if (pipeline->encoder)
        sp_encoder_destroy(pipeline->encoder);
    if (pipeline->scrubber)
        sp_scrubber_destroy(pipeline->scrubber);
    if (pipeline->capture)
        sp_capture_destroy(pipeline->capture);
    sp_survey_destroy(pipeline->survey);
    sp_tracker_free(&pipeline->tracker);
    sp_buffer_free(&pipeline->command);
    sp_interner_free(&pipeline->printed_notes);
    *pipeline = (struct sp_pipeline){0};
}
