#include "recorder/session/pipeline.h"

#include <errno.h>
#include <sys/utsname.h>

#include "formats/base/clock.h"
#include "formats/base/command_line.h"
#include "recorder/backend/perf/plan.h"
#include "recorder/capture/far_stack.h"
#include "recorder/capture/moved_text.h"
#include "recorder/capture/python_codes.h"
#include "recorder/capture/scrub.h"
#include "recorder/session/jvm_notice.h"
#include "recorder/session/python_outside.h"
#include "recorder/target/proc.h"
#include "recorder/target/scanner.h"
#include "recorder/target/stack_cut.h"
#include "recorder/target/wakeups.h"

#define LONGEST_SCAN_NS (10 * SP_NS_PER_MS)

enum {
    /* Attachments can wait, so they get only the start of the output's buffer, a piece a round. */
    ATTACHMENT_BACKLOG = 4 << 20,
    /* Once a segment's end waits for them, they may put the output behind, which hurries it. */
    AWAITED_ATTACHMENT_BACKLOG = 12 << 20,
    ATTACHMENT_BYTES_A_ROUND = 1 << 20,
};

struct sp_pipeline {
    const struct sp_rec_options *options;
    struct sp_backends *backends;
    const struct sp_backend_traits *traits;
    struct sp_spool_output *output;

    struct sp_tracker tracker;
    struct sp_wakeups wakeups; /* empty without --off-cpu */
    struct sp_scanner *scanner;
    struct sp_capture *capture;
    struct sp_moved_text moved_text;
    struct sp_jvm_notices jvm_notices;
    struct sp_python_codes python_codes;
    struct sp_python_outside *python; /* NULL without --python */
    struct sp_far_reader far_reader;
    struct sp_scrubber *scrubber; /* NULL without --scrub */
    struct sp_segment_writer writer;

    struct sp_sink scanned;  /* takes new records from the scanner */
    struct sp_sink restated; /* takes what the tracker already has */

    struct sp_buffer command;     /* the run's */
    uint32_t command_pid;         /* whose first program that is; 0 once it has been seen */
    uint64_t command_cpu_time_ns; /* as wait4 gave it, once the command has ended */
    uint64_t longest_exits_ns;    /* the most that all exits so far can have taken */
    uint64_t round_end_ns;        /* no record of this round is newer */
    bool awaits_files;            /* the segment is to end, but its files are still being saved */
};

/* Records. */

static struct sp_error *publish(struct sp_pipeline *pipeline, const struct sp_record *record)
{
    const struct sp_tracked_process *process = sp_tracker_process(&pipeline->tracker, record->pid);
    if (record->type == SP_RECORD_MAP && process)
        sp_notice_jvm(&pipeline->jvm_notices, pipeline->options, process, &record->map);
    SP_TRY(sp_capture_observe(pipeline->capture, record, process));
    if (record->type == SP_RECORD_SAMPLE && record->sample.flags & SP_SAMPLE_HAS_PYTHON_FRAMES)
        SP_TRY(sp_python_codes_state(&pipeline->python_codes, record->sample.python_frames,
                                     &pipeline->writer.sink));
    return sp_segment_add(&pipeline->writer, record);
}

static struct sp_error *take_restated(struct sp_sink *sink, const struct sp_record *record)
{
    return publish(SP_CONTAINER_OF(sink, struct sp_pipeline, restated), record);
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
    return sp_segment_write(&pipeline->writer, record);
}

/* The agent's samples come with their Python frames, and a waker has run on. */
static struct sp_error *read_python_frames(struct sp_pipeline *pipeline, struct sp_record *record,
                                           const struct sp_tracked_process *process)
{
    const struct sp_rec_options *options = pipeline->options;
    uint32_t event = record->sample.event;
    if (process && event == sp_rec_wait_event(options) && pipeline->traits->has_wait_stacks)
        SP_TRY(sp_python_outside_read_waiting(pipeline->python, process, record));
    else if (process && event < options->event_count && !sp_rec_samples_python_inside(options))
        SP_TRY(sp_python_outside_read_running(pipeline->python, process, record));
    if (record->sample.flags & SP_SAMPLE_HAS_PYTHON_FRAMES)
        return sp_python_codes_number(&pipeline->python_codes, record);
    return NULL;
}

static struct sp_error *take_sample(struct sp_pipeline *pipeline, struct sp_record *record)
{
    struct sp_sample_record *sample = &record->sample;
    /* An allocation is never dropped: its program waits instead, once the rounds stop. */
    if (sp_output_backlog(pipeline->output) > SP_OUTPUT_BUFFER_BYTES && !sample->heap_address) {
        sp_segment_drop_sample(&pipeline->writer);
        return report_as_unsampled(pipeline, record);
    }
    SP_TRY(sp_segment_keep_sample(&pipeline->writer));
    struct sp_tracked_process *process = sp_tracker_process(&pipeline->tracker, record->pid);
    if (pipeline->python)
        SP_TRY(read_python_frames(pipeline, record, process));
    sp_cut_arguments(sample, process);
    SP_TRY(sp_read_far_stack(&pipeline->far_reader, record, process));
    bool is_wait = sample->event == sp_rec_wait_event(pipeline->options);
    if (pipeline->scrubber && is_wait)
        SP_TRY(sp_scrub_wait_sample(pipeline->scrubber, sample, process));
    else if (pipeline->scrubber)
        sp_scrub_sample(pipeline->scrubber, sample, process);
    if (pipeline->options->rotate_ns && is_wait)
        SP_TRY(sp_tracker_keep_wait_stack(&pipeline->tracker, record));
    return publish(pipeline, record);
}

static struct sp_error *take_wakeup(struct sp_pipeline *pipeline, struct sp_record *record)
{
    if (!sp_wakeups_admit(&pipeline->wakeups, record))
        return NULL;
    SP_TRY(sp_segment_add(&pipeline->writer, record));
    if (!record->wakeup.stack)
        return NULL;
    struct sp_record stack = *record->wakeup.stack;
    stack.time_ns = record->time_ns;
    if (!sp_backends_admit(pipeline->backends, &stack))
        return NULL;
    return take_sample(pipeline, &stack);
}

/* The false EXIT of a setuid or unreadable program comes before the program has any mapping. */
static struct sp_error *note_lost_program(struct sp_pipeline *pipeline,
                                          const struct sp_record *exit)
{
    const struct sp_tracked_process *process = sp_tracker_process(&pipeline->tracker, exit->pid);
    if (!process || process->mappings.ranges.count || process->command)
        return NULL;
    struct sp_note_record note = {
        .severity = SP_SEVERITY_WARNING,
        .kind = "setuid",
        .subject = process->name,
        .advice = "it is setuid, setgid or unreadable, so the kernel stopped recording it and "
                  "what it starts; record it as root with --cgroup, or with -p once it runs",
    };
    return sp_segment_write(&pipeline->writer,
                            (struct sp_record){.type = SP_RECORD_NOTE, .note = note});
}

/* Capture must see the process before the tracker forgets it. */
static struct sp_error *take_exit(struct sp_pipeline *pipeline, const struct sp_record *exit)
{
    if (pipeline->traits->loses_setuid_programs)
        SP_TRY(note_lost_program(pipeline, exit));
    SP_TRY(publish(pipeline, exit));
    SP_TRY(sp_wakeups_observe(&pipeline->wakeups, exit));
    SP_TRY(sp_tracker_apply(&pipeline->tracker, exit));
    if (!pipeline->python)
        return NULL;
    sp_python_outside_forget_thread(pipeline->python, exit->pid, exit->tid);
    if (!sp_pipeline_has_process(pipeline, exit->pid)) {
        sp_python_outside_forget_process(pipeline->python, exit->pid);
        sp_python_codes_forget_process(&pipeline->python_codes, exit->pid);
    }
    return NULL;
}

static struct sp_error *track_and_publish(struct sp_pipeline *pipeline,
                                          const struct sp_record *record)
{
    SP_TRY(sp_tracker_apply(&pipeline->tracker, record));
    SP_TRY(sp_scanner_observe(pipeline->scanner, record));
    if (pipeline->options->off_cpu)
        SP_TRY(sp_wakeups_observe(&pipeline->wakeups, record));
    return publish(pipeline, record);
}

/* An ordinary user gets no stacks of waits from the kernel, but may read those of Python's. */
static struct sp_error *take_switch(struct sp_pipeline *pipeline, const struct sp_record *record)
{
    if (!pipeline->python || pipeline->traits->has_wait_stacks ||
        record->context_switch.flags != SP_SWITCH_OUT)
        return track_and_publish(pipeline, record);
    const struct sp_tracked_process *process = sp_tracker_process(&pipeline->tracker, record->pid);
    struct sp_record stack = {0};
    if (process)
        SP_TRY(sp_python_outside_sample_wait(pipeline->python, process, record, &stack));
    stack.sample.event = sp_rec_wait_event(pipeline->options);
    if (stack.type)
        SP_TRY(take_sample(pipeline, &stack));
    return track_and_publish(pipeline, record);
}

static struct sp_error *take_command(struct sp_pipeline *pipeline, struct sp_record record)
{
    SP_AUTO_BUFFER struct sp_buffer program = {0};
    if (pipeline->scrubber && record.task.name) {
        record.task.name = sp_without_arguments(record.task.name, &program);
        SP_TRY_ALLOC(record.task.name);
    }
    return track_and_publish(pipeline, &record);
}

/* A thread that was born while /proc was being read is stated there and in the ring. */
static bool is_known_thread(const struct sp_pipeline *pipeline, const struct sp_record *fork)
{
    const struct sp_tracked_process *process = sp_tracker_process(&pipeline->tracker, fork->pid);
    return process && fork->pid == fork->task.parent_pid &&
           sp_map_find(&process->threads, fork->tid);
}

static struct sp_error *take_fork(struct sp_pipeline *pipeline, const struct sp_record *fork)
{
    if (is_known_thread(pipeline, fork))
        return NULL;
    SP_TRY(track_and_publish(pipeline, fork));
    if (!pipeline->options->off_cpu)
        return NULL;
    /* A new thread waits for its first CPU, which the kernel does not report. */
    struct sp_record wait = {
        .type = SP_RECORD_SWITCH,
        .pid = fork->pid,
        .tid = fork->tid,
        .time_ns = fork->time_ns,
        .context_switch = {SP_UNKNOWN_CPU, SP_SWITCH_OUT | SP_SWITCH_PREEMPTED}};
    if (!sp_backends_admit(pipeline->backends, &wait))
        return NULL;
    return track_and_publish(pipeline, &wait);
}

static struct sp_error *publish_moved_text(struct sp_pipeline *pipeline)
{
    SP_FOR_EACH (map, &pipeline->moved_text.found) {
        map->time_ns = pipeline->writer.time_ns;
        SP_TRY(sp_capture_identify(pipeline->capture, map));
        SP_TRY(track_and_publish(pipeline, map));
    }
    return NULL;
}

static struct sp_error *take_map(struct sp_pipeline *pipeline, struct sp_record *map,
                                 bool is_listed)
{
    SP_TRY(sp_capture_identify(pipeline->capture, map));
    SP_TRY(sp_moved_text_examine(&pipeline->moved_text, &pipeline->tracker, map, is_listed));
    SP_TRY(track_and_publish(pipeline, map));
    return publish_moved_text(pipeline);
}

/* Gives the record its time in the spool. False if it is not wanted there. */
static bool admit(struct sp_pipeline *pipeline, struct sp_record *record)
{
    sp_segment_advance(&pipeline->writer, record->time_ns);
    record->time_ns = pipeline->writer.time_ns;
    return sp_backends_admit(pipeline->backends, record);
}

static struct sp_error *take(struct sp_pipeline *pipeline, struct sp_record *record)
{
    if (!admit(pipeline, record))
        return NULL;

    uint64_t segment_start_ns = pipeline->writer.recording.start_ns;
    switch (record->type) {
    case SP_RECORD_WAKEUP:
        return take_wakeup(pipeline, record);
    case SP_RECORD_SAMPLE:
        return take_sample(pipeline, record);
    case SP_RECORD_UNSAMPLED:
        if (record->unsampled.cause == SP_UNSAMPLED_EXIT)
            pipeline->longest_exits_ns += record->unsampled.weight;
        record->unsampled.start_ns = SP_MAX(record->unsampled.start_ns, segment_start_ns);
        return sp_segment_add(&pipeline->writer, record);
    case SP_RECORD_SWITCH:
        return take_switch(pipeline, record);
    case SP_RECORD_FORK:
        return take_fork(pipeline, record);
    case SP_RECORD_EXIT:
        return take_exit(pipeline, record);
    case SP_RECORD_PYTHON_CODE:
        return sp_python_codes_add(&pipeline->python_codes, record->pid, &record->python_code);
    case SP_RECORD_COMMAND:
        return take_command(pipeline, *record);
    case SP_RECORD_MAP:
        return take_map(pipeline, record, pipeline->traits->lists_mappings);
    case SP_RECORD_GAP:
        record->gap.start_ns = SP_MAX(record->gap.start_ns, segment_start_ns);
        record->gap.start_ns = SP_MIN(record->gap.start_ns, record->time_ns);
        return track_and_publish(pipeline, record);
    default:
        return track_and_publish(pipeline, record);
    }
}

static struct sp_error *take_scanned(struct sp_sink *sink, const struct sp_record *record)
{
    struct sp_pipeline *pipeline = SP_CONTAINER_OF(sink, struct sp_pipeline, scanned);
    struct sp_record copy = *record;
    if (copy.type != SP_RECORD_MAP)
        return take(pipeline, &copy);
    return admit(pipeline, &copy) ? take_map(pipeline, &copy, true) : NULL;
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
    SP_TRY(sp_scanner_prepare(pipeline->scanner, record));
    SP_TRY(take(pipeline, record));
    if (record->type == SP_RECORD_MAP && pipeline->command_pid &&
        record->pid == pipeline->command_pid)
        return state_own_command(pipeline);
    return NULL;
}

/* Rounds. */

struct sp_error *sp_pipeline_collect(struct sp_pipeline *pipeline)
{
    size_t most = pipeline->awaits_files ? AWAITED_ATTACHMENT_BACKLOG : ATTACHMENT_BACKLOG;
    if (sp_output_backlog(pipeline->output) >= most)
        return NULL;
    return sp_capture_collect(pipeline->capture, ATTACHMENT_BYTES_A_ROUND);
}

static struct sp_error *read_round(struct sp_pipeline *pipeline, uint64_t before_ns, bool last)
{
    pipeline->round_end_ns = before_ns;
    SP_TRY(sp_moved_text_begin_round(&pipeline->moved_text, &pipeline->tracker, before_ns));
    SP_TRY(publish_moved_text(pipeline));
    SP_TRY(
        sp_backends_read_round(pipeline->backends, before_ns, last, take_from_backend, pipeline));
    SP_TRY(sp_far_reader_end_round(&pipeline->far_reader, before_ns));
    SP_TRY(sp_scanner_end_round(pipeline->scanner, before_ns));
    sp_segment_advance(&pipeline->writer, before_ns);
    SP_TRY(sp_capture_end_round(pipeline->capture));
    return sp_pipeline_collect(pipeline);
}

struct sp_error *sp_pipeline_round(struct sp_pipeline *pipeline, uint64_t before_ns)
{
    return read_round(pipeline, before_ns, false);
}

/* /proc can be slow to read, so the rings are drained in between. A process whose sample comes
 * first is read at that moment. */
struct sp_error *sp_pipeline_add_running_processes(struct sp_pipeline *pipeline)
{
    SP_AUTO_VECTOR struct sp_pids processes = {0};
    SP_TRY(sp_target_list(&pipeline->options->target, &processes));
    SP_FOR_EACH (pid, &processes) {
        if (!sp_tracker_process(&pipeline->tracker, *pid))
            SP_TRY(sp_scanner_add_process(pipeline->scanner, *pid, pipeline->writer.time_ns));
        uint64_t now_ns = sp_clock_ns(CLOCK_MONOTONIC);
        if (now_ns - pipeline->writer.time_ns > LONGEST_SCAN_NS)
            SP_TRY(sp_pipeline_round(pipeline, now_ns));
    }
    return NULL;
}

static struct sp_error *note_survivors(struct sp_pipeline *pipeline)
{
    struct sp_sink *sink = &pipeline->writer.announcing_sink;
    SP_MAP_FOR_EACH (entry, &pipeline->tracker.processes) {
        const struct sp_tracked_process *process = entry->pointer;
        if (kill((pid_t)process->pid, 0) != 0 && errno == ESRCH)
            continue;
        struct sp_note_record note = {
            .severity = SP_SEVERITY_INFO,
            .kind = "outlived",
            .subject = process->name,
            .advice = "it runs on after the command, and is recorded only until then; attach to it "
                      "with -p",
        };
        SP_TRY(sink->take(sink, &(struct sp_record){.type = SP_RECORD_NOTE, .note = note}));
    }
    return NULL;
}

struct sp_error *sp_pipeline_last_round(struct sp_pipeline *pipeline, uint64_t before_ns,
                                        const struct sp_command_end *end)
{
    /* Beside another target, a command only sets how long to record. */
    bool is_target = pipeline->options->target.kind == SP_TARGET_COMMAND;
    if (end && is_target)
        pipeline->command_cpu_time_ns = end->cpu_time_ns;
    sp_backends_stop(pipeline->backends, pipeline->command_cpu_time_ns);
    SP_TRY(read_round(pipeline, before_ns, true));
    if (!end)
        return NULL;
    if (is_target)
        SP_TRY(note_survivors(pipeline));
    struct sp_record record = {.type = SP_RECORD_EXIT_STATUS,
                               .exit_status.status = (uint32_t)end->exit_status};
    return sp_segment_write(&pipeline->writer, record);
}

/* Segments. */

static void describe_target(const struct sp_rec_options *options, struct sp_buffer *command)
{
    const struct sp_target *target = &options->target;
    if (target->kind == SP_TARGET_COMMAND) {
        sp_append_command(command, options->command);
    } else if (target->kind == SP_TARGET_PIDS) {
        uint32_t pid = target->pids.items[0];
        if (!sp_proc_command(pid, 0, command))
            sp_buffer_printf(command, "pid:%u", pid);
    } else if (target->kind == SP_TARGET_CGROUP) {
        sp_buffer_printf(command, "cgroup:%s", target->cgroup);
    } else {
        sp_buffer_text(command, "system-wide");
    }
}

struct sp_error *sp_pipeline_start_run(struct sp_pipeline *pipeline, uint32_t command_pid,
                                       uint32_t first_segment)
{
    describe_target(pipeline->options, &pipeline->command);
    if (pipeline->options->target.kind == SP_TARGET_COMMAND &&
        !pipeline->traits->reports_command_lines)
        pipeline->command_pid = command_pid;
    sp_segment_start_run(&pipeline->writer, first_segment);
    return sp_buffer_check(&pipeline->command);
}

static struct sp_error *write_run(struct sp_pipeline *pipeline)
{
    struct utsname host = {0};
    uname(&host);
    SP_AUTO_BUFFER struct sp_buffer program = {0};
    const char *command = sp_buffer_string(&pipeline->command);
    if (command && pipeline->scrubber)
        command = sp_without_arguments(command, &program);
    SP_TRY_ALLOC(command);
    struct sp_run_record run = {.command = command,
                                .host = host.nodename,
                                .kernel = host.release,
                                .backend = pipeline->traits->name,
                                .arch = host.machine,
                                .stack_size = pipeline->traits->stack_size,
                                .flags = pipeline->scrubber ? SP_RUN_SCRUBBED : 0};
    if (sp_kernel_setting("numa_balancing", 0))
        run.flags |= SP_RUN_NUMA_BALANCING;
    return sp_segment_write(&pipeline->writer,
                            (struct sp_record){.type = SP_RECORD_RUN, .run = run});
}

static struct sp_error *write_label(struct sp_pipeline *pipeline, const char *label)
{
    size_t key_length = strcspn(label, "=");
    SP_AUTO_FREE char *key = strndup(label, key_length);
    SP_TRY_ALLOC(key);
    return sp_segment_write(
        &pipeline->writer,
        (struct sp_record){.type = SP_RECORD_LABEL, .label = {key, label + key_length + 1}});
}

struct sp_error *sp_pipeline_begin_segment(struct sp_pipeline *pipeline)
{
    struct sp_segment_writer *writer = &pipeline->writer;
    SP_TRY(sp_segment_begin(writer));
    sp_python_codes_begin_segment(&pipeline->python_codes);
    SP_TRY(write_run(pipeline));
    SP_FOR_EACH (label, &pipeline->options->labels)
        SP_TRY(write_label(pipeline, *label));
    SP_TRY(sp_backends_describe(pipeline->backends, &writer->announcing_sink));
    SP_TRY(sp_tracker_restate(&pipeline->tracker, writer->time_ns, &pipeline->restated));
    SP_TRY(sp_wakeups_restate(&pipeline->wakeups, writer->time_ns, &writer->sink));
    return sp_segment_flush(writer);
}

/* What wait4 tells of the command is exact: it has the time that went to taking processes apart,
 * and none that a virtual machine's host took. But it lacks processes that nobody waited for, and
 * does not say which segment its time belongs to. */
static bool is_counted_by_wait(const struct sp_pipeline *pipeline, uint64_t backend_ns)
{
    if (pipeline->writer.totals.segments > 1 || !pipeline->command_cpu_time_ns)
        return false;
    uint64_t doubt_ns = pipeline->tracker.processes.count ? 0 : backend_ns / 20;
    return pipeline->command_cpu_time_ns + doubt_ns >= backend_ns;
}

/* The scheduler also charges a thread for the time that an idle CPU takes to wake up for it. With
 * --off-cpu that time is in the thread's wait already, so only the exits are added. */
static uint64_t time_from_wait(const struct sp_pipeline *pipeline, uint64_t backend_ns)
{
    if (!pipeline->options->off_cpu)
        return pipeline->command_cpu_time_ns;
    return SP_MIN(pipeline->command_cpu_time_ns, backend_ns + pipeline->longest_exits_ns);
}

static struct sp_error *write_cpu_time(struct sp_pipeline *pipeline)
{
    uint64_t total_ns;
    if (!sp_backends_cpu_time(pipeline->backends, &total_ns))
        return NULL;
    SP_TRY(sp_segment_write_cpu_time(&pipeline->writer, total_ns));
    if (!is_counted_by_wait(pipeline, total_ns))
        return NULL;
    /* Apart from the first, so that the analysis does not put the difference in the last second. */
    return sp_segment_write_cpu_time(&pipeline->writer, time_from_wait(pipeline, total_ns));
}

struct sp_error *sp_pipeline_flush(struct sp_pipeline *pipeline)
{
    SP_TRY(write_cpu_time(pipeline));
    return sp_segment_flush(&pipeline->writer);
}

struct sp_error *sp_pipeline_prepare_end(struct sp_pipeline *pipeline, bool *ready)
{
    SP_TRY(sp_capture_prepare_end(pipeline->capture, ready));
    pipeline->awaits_files = !*ready;
    return NULL;
}

struct sp_error *sp_pipeline_end_segment(struct sp_pipeline *pipeline, bool last)
{
    SP_TRY(write_cpu_time(pipeline));
    SP_TRY(sp_capture_end_segment(pipeline->capture, last));
    return sp_segment_end(&pipeline->writer, last);
}

/* The object. */

/* Whoever asks for short copies wants a cheap recording, and not the rest of each stack. */
static struct sp_far_reader plan_far_reads(const struct sp_pipeline *pipeline)
{
    const struct sp_rec_options *options = pipeline->options;
    const struct sp_event_choice *event = &options->events[0];
    uint64_t period_ns = SP_NS_PER_MS;
    if (event->frequency)
        period_ns = SP_NS_PER_SECOND / event->frequency;
    else if (sp_event_is_cpu(event))
        period_ns = event->period;
    uint32_t stack_size = pipeline->traits->stack_size;
    bool is_shortened = options->stack_size && options->stack_size < SP_LARGEST_STACK_COPY;
    return (struct sp_far_reader){.period_ns = period_ns,
                                  .shortest_full_copy = is_shortened ? SIZE_MAX : stack_size / 2};
}

struct sp_error *sp_pipeline_create(const struct sp_rec_options *options,
                                    struct sp_backends *backends, struct sp_spool_output *output,
                                    struct sp_pipeline **created)
{
    SP_AUTO(sp_pipeline_destroy) struct sp_pipeline *pipeline = malloc(sizeof *pipeline);
    SP_TRY_ALLOC(pipeline);
    *pipeline = (struct sp_pipeline){.options = options,
                                     .backends = backends,
                                     .traits = sp_backends_traits(backends),
                                     .output = output,
                                     .scanned.take = take_scanned,
                                     .restated.take = take_restated};
    pipeline->far_reader = plan_far_reads(pipeline);
    sp_segment_writer_init(&pipeline->writer, output, options->quiet);
    struct sp_scanner_options scanning = {.waits = options->off_cpu,
                                          .wait_event = sp_rec_wait_event(options)};
    if (pipeline->traits->has_wait_stacks)
        scanning.stack_size = pipeline->traits->stack_size;
    SP_TRY(
        sp_scanner_create(&scanning, &pipeline->tracker, &pipeline->scanned, &pipeline->scanner));
    SP_TRY(sp_capture_create(&options->capture, &pipeline->writer.sink, &pipeline->capture));
    if (options->capture.scrub)
        SP_TRY(sp_scrubber_create(&pipeline->scrubber));
    if (options->python)
        SP_TRY(sp_python_outside_create(backends, &pipeline->python_codes, &pipeline->writer.sink,
                                        &pipeline->python));
    *created = SP_TAKE(pipeline);
    return NULL;
}

void sp_pipeline_destroy(struct sp_pipeline *pipeline)
{
    if (!pipeline)
        return;
    sp_segment_writer_free(&pipeline->writer);
    if (pipeline->scrubber)
        sp_scrubber_destroy(pipeline->scrubber);
    sp_far_reader_free(&pipeline->far_reader);
    sp_moved_text_free(&pipeline->moved_text);
    sp_python_outside_destroy(pipeline->python);
    sp_python_codes_free(&pipeline->python_codes);
    sp_capture_destroy(pipeline->capture);
    sp_scanner_destroy(pipeline->scanner);
    sp_tracker_free(&pipeline->tracker);
    sp_wakeups_free(&pipeline->wakeups);
    sp_buffer_free(&pipeline->command);
    free(pipeline);
}

uint64_t sp_pipeline_due_ns(const struct sp_pipeline *pipeline, uint64_t now_ns)
{
    return SP_MIN(sp_capture_due_ns(pipeline->capture, now_ns),
                  sp_far_reader_due_ns(&pipeline->far_reader, now_ns));
}

bool sp_pipeline_has_process(const struct sp_pipeline *pipeline, uint32_t pid)
{
    return sp_tracker_process(&pipeline->tracker, pid) != NULL;
}

const struct sp_recording *sp_pipeline_recording(const struct sp_pipeline *pipeline)
{
    return &pipeline->writer.recording;
}

const struct sp_recording_totals *sp_pipeline_totals(const struct sp_pipeline *pipeline)
{
    return &pipeline->writer.totals;
}
