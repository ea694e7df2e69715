#include "recorder/session/segment.h"

#include <malloc.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include "formats/base/clock.h"
#include "formats/base/command_line.h"
#include "recorder/target/proc.h"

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

struct sp_error *sp_run_begin(struct sp_pipeline *pipeline, uint32_t command_pid,
                              uint32_t first_segment)
{
    struct sp_recording *recording = &pipeline->recording;
    *recording = (struct sp_recording){.segment = first_segment, .arch = SP_ARCH_HOST};
    describe_target(pipeline->options, &pipeline->command);
    if (pipeline->options->target.kind == SP_TARGET_COMMAND)
        pipeline->command_pid = command_pid;

    pipeline->time_ns = recording->origin_ns = sp_clock_ns(CLOCK_MONOTONIC);
    recording->origin_unix_ns = sp_clock_ns(CLOCK_REALTIME);
    /* Early in a boot the kernel has no randomness to give. The ID need only be unique. */
    if (getrandom(recording->id, sizeof recording->id, GRND_NONBLOCK) != sizeof recording->id) {
        uint64_t unique[] = {recording->origin_unix_ns, recording->origin_ns ^ (uint64_t)getpid()
                                                                                   << 40};
        memcpy(recording->id, unique, sizeof recording->id);
    }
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
                                .backend = pipeline->backends->perf ? "perf" : "signal",
                                .arch = host.machine,
                                .stack_size = pipeline->backends->stack_size,
                                .flags = pipeline->scrubber ? SP_RUN_SCRUBBED : 0};
    return sp_pipeline_write(pipeline, (struct sp_record){.type = SP_RECORD_RUN, .run = run});
}

static struct sp_error *write_label(struct sp_pipeline *pipeline, const char *label)
{
    size_t key_length = strcspn(label, "=");
    SP_AUTO_FREE char *key = strndup(label, key_length);
    SP_TRY_ALLOC(key);
    return sp_pipeline_write(pipeline, (struct sp_record){.type = SP_RECORD_LABEL,
                                                          .label = {key, label + key_length + 1}});
}

static struct sp_error *describe_backends(struct sp_pipeline *pipeline)
{
    const struct sp_backends *backends = pipeline->backends;
    struct sp_error *error = NULL;
    pipeline->prints_info = !pipeline->options->quiet;
    for (size_t i = 0; i < backends->count && !error; i++)
        error = backends->all[i]->operations->describe(backends->all[i], &pipeline->verbatim);
    pipeline->prints_info = false;
    return error;
}

struct sp_error *sp_segment_begin(struct sp_pipeline *pipeline)
{
    struct sp_recording *recording = &pipeline->recording;
    recording->segment += pipeline->segments++ > 0;
    recording->start_ns = pipeline->time_ns;
    pipeline->cpu_time_before_segment_ns = pipeline->cpu_time_ns;
    SP_TRY(sp_output_begin_segment(pipeline->output, recording));
    SP_TRY(sp_encoder_create(recording, sp_output_sink(pipeline->output), &pipeline->encoder));
    SP_TRY(write_run(pipeline));
    SP_FOR_EACH (label, &pipeline->options->labels)
        SP_TRY(write_label(pipeline, *label));
    SP_TRY(describe_backends(pipeline));
    SP_TRY(sp_tracker_restate(&pipeline->tracker, pipeline->time_ns, &pipeline->repeats));
    sp_encoder_advance(pipeline->encoder, pipeline->time_ns);
    return sp_encoder_flush(pipeline->encoder);
}

/* What wait4 tells of the command is exact: it has the time that went to taking processes apart,
 * and none that a virtual machine's host took. But it lacks processes that nobody waited for, and
 * does not say which segment its time belongs to. */
static bool is_counted_by_wait(const struct sp_pipeline *pipeline, uint64_t backend_ns)
{
    if (pipeline->segments > 1 || !pipeline->command_cpu_time_ns)
        return false;
    uint64_t doubt_ns = pipeline->tracker.processes.count ? 0 : backend_ns / 20;
    return pipeline->command_cpu_time_ns + doubt_ns >= backend_ns;
}

static struct sp_error *write_counts(struct sp_pipeline *pipeline)
{
    SP_TRY(sp_pipeline_report_dropped(pipeline));
    uint64_t total_ns;
    if (!sp_backends_cpu_time(pipeline->backends, &total_ns))
        return NULL;
    if (is_counted_by_wait(pipeline, total_ns))
        total_ns = pipeline->command_cpu_time_ns;
    pipeline->cpu_time_ns = SP_MAX(total_ns, pipeline->cpu_time_before_segment_ns);
    return sp_pipeline_write(
        pipeline, (struct sp_record){.type = SP_RECORD_CPU_TIME,
                                     .cpu_time.total_ns = pipeline->cpu_time_ns -
                                                          pipeline->cpu_time_before_segment_ns});
}

struct sp_error *sp_segment_flush(struct sp_pipeline *pipeline)
{
    SP_TRY(write_counts(pipeline));
    return sp_encoder_flush(pipeline->encoder);
}

struct sp_error *sp_segment_end(struct sp_pipeline *pipeline, bool last)
{
    SP_TRY(write_counts(pipeline));
    SP_TRY(sp_capture_end_segment(pipeline->capture, last, &pipeline->verbatim));
    if (!last)
        SP_TRY(sp_pipeline_write(pipeline, (struct sp_record){.type = SP_RECORD_ROTATION}));
    SP_TRY(sp_pipeline_write(pipeline, (struct sp_record){.type = SP_RECORD_END}));
    SP_TRY(sp_encoder_flush(pipeline->encoder));
    sp_encoder_destroy(SP_TAKE(pipeline->encoder));
#ifdef M_TRIM_THRESHOLD
    /* Each segment's buffers land elsewhere in the heap, whose free pages would stay resident. */
    if (!last)
        malloc_trim(0);
#endif
    return NULL;
}
