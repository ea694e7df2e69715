#include "recorder/session/session.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "formats/channel/greeting.h"
#include "recorder/backend/perf/host.h"
#include "recorder/session/notice.h"
#include "recorder/session/pipeline.h"
#include "recorder/session/priority.h"
#include "recorder/session/signals.h"

/* A reader that follows the spool is promised a chunk every second. */
#define FLUSH_INTERVAL_NS (750 * SP_NS_PER_MS)
#define LONGEST_ROUND_INTERVAL_NS (200 * SP_NS_PER_MS)
#define FULL_OUTPUT_INTERVAL_NS (10 * SP_NS_PER_MS)
/* After a signal, how long the command's last steps are still recorded. */
#define GRACE_NS SP_NS_PER_SECOND
/* After a signal, how long to wait for an output that takes nothing. */
#define OUTPUT_TIMEOUT_NS (5 * SP_NS_PER_SECOND)
/* How long a rotation is put off while the segment's files are being saved. */
#define LONGEST_POSTPONEMENT_NS (60 * SP_NS_PER_SECOND)
#define SAVING_INTERVAL_NS (2 * SP_NS_PER_MS)

struct sp_session {
    struct sp_rec_options *options;
    struct sp_child child;
    char **environment; /* for the command */
    struct sp_destination *destination;
    int signal_fd;
    bool is_asked_to_stop;
    struct sp_backends backends;
    struct sp_spool_output *output;
    struct sp_pipeline *pipeline;
    uint64_t written, progress_ns; /* when the output was last known not to be stuck */
    bool output_has_ended, exec_has_failed;
};

/* All that can fail before the command runs, and before an earlier spool is touched. */
static struct sp_error *prepare(struct sp_session *session)
{
    struct sp_rec_options *options = session->options;
    sp_raise_descriptor_limit(0);
    SP_TRY(sp_signals_take(false, &session->signal_fd));
    SP_TRY(sp_target_resolve(&options->target));
    SP_TRY(sp_backends_create(&session->backends, options));
    if (options->command)
        SP_TRY(sp_backends_follow_command(&session->backends, session->child.pid, options->command,
                                          &session->environment));
    sp_raise_priority();
    SP_TRY(sp_output_create(session->destination, &session->output));
    SP_TRY(sp_pipeline_create(options, &session->backends, session->output, &session->pipeline));
    if (options->target.kind != SP_TARGET_COMMAND)
        SP_TRY(sp_backends_attach(&session->backends));
    return NULL;
}

static struct sp_error *greet_library(const struct sp_session *session)
{
    const struct sp_backend_traits *traits = sp_backends_traits(&session->backends);
    const struct sp_greeting greeting = {SP_VERSION, traits->has_channel, traits->channel_id};
    return sp_write_all(STDOUT_FILENO, &greeting, sizeof greeting, "standard output");
}

static struct sp_error *start(struct sp_session *session)
{
    const struct sp_rec_options *options = session->options;
    bool is_attached = options->target.kind != SP_TARGET_COMMAND;
    sp_run_in_real_time();
    SP_TRY(sp_pipeline_start_run(session->pipeline, (uint32_t)session->child.pid,
                                 session->destination->first_segment));
    if (is_attached)
        SP_TRY(sp_backends_start_sampling(&session->backends));
    if (options->command) {
        struct sp_error *error =
            sp_child_release(&session->child, options->command[0], session->environment);
        session->exec_has_failed = error != NULL;
        SP_TRY(error);
    }
    if (options->python && !sp_rec_samples_python_inside(options) && !options->quiet)
        sp_rec_notice(
            "--python pauses each running Python thread briefly, for each of its samples");
    SP_TRY(sp_pipeline_begin_segment(session->pipeline));
    if (!is_attached)
        return NULL;
    SP_TRY(sp_pipeline_add_running_processes(session->pipeline));
    if (sp_rec_serves_library(options))
        return greet_library(session);
    if (!options->quiet && !options->command && !options->duration_ns)
        sp_rec_notice("recording; press Ctrl-C to stop");
    return NULL;
}

static void read_signals(struct sp_session *session)
{
    struct signalfd_siginfo info;
    while (sp_signal_read(session->signal_fd, &info))
        if (sp_signal_asks_to_stop(&info))
            session->is_asked_to_stop = true;
}

/* Returns the time. It waits for a signal, the output's end, the command's, `until_ns`, and perhaps
 * a backend. */
static uint64_t wait_for_work(struct sp_session *session, uint64_t until_ns, bool watch_backends)
{
    struct pollfd fds[3 + SP_MAX_BACKENDS] = {
        {.fd = session->signal_fd, .events = POLLIN},
        {.fd = sp_output_ended_fd(session->output), .events = POLLIN},
        {.fd = session->child.is_running ? session->child.supervisor_fd : -1, .events = POLLIN},
    };
    nfds_t count = 3;
    uint64_t now_ns = sp_clock_ns(CLOCK_MONOTONIC);
    uint64_t timeout_ns = until_ns > now_ns ? until_ns - now_ns : 0;
    if (watch_backends)
        count += sp_backends_watch(&session->backends, fds + count, &timeout_ns);
    struct timespec timeout = {(time_t)(timeout_ns / SP_NS_PER_SECOND),
                               (long)(timeout_ns % SP_NS_PER_SECOND)};
    ppoll(fds, count, &timeout, NULL);
    if (fds[0].revents)
        read_signals(session);
    if (fds[1].revents)
        session->output_has_ended = true;
    if (fds[2].revents)
        sp_child_check(&session->child);
    return sp_clock_ns(CLOCK_MONOTONIC);
}

/* Gives up if a signal has come, and the output then takes nothing for a long time. */
static void wait_for_output(struct sp_session *session, uint64_t interval_ns)
{
    uint64_t now_ns = wait_for_work(session, sp_clock_ns(CLOCK_MONOTONIC) + interval_ns, false);
    uint64_t written = sp_output_written(session->output);
    if (written != session->written || !session->progress_ns || !session->is_asked_to_stop ||
        !sp_output_backlog(session->output))
        session->progress_ns = now_ns;
    session->written = written;
    if (now_ns - session->progress_ns <= OUTPUT_TIMEOUT_NS)
        return;
    sp_rec_notice("%s takes no more data, so the spool is cut short", session->options->output);
    _exit(SP_SESSION_STUCK); /* the thread that writes it cannot be stopped */
}

/* The files that the segment needs go at the output's pace, so they never pile up in memory. */
static struct sp_error *end_segment(struct sp_session *session, bool last)
{
    struct sp_pipeline *pipeline = session->pipeline;
    bool ready;
    SP_TRY(sp_pipeline_prepare_end(pipeline, &ready));
    if (!ready)
        SP_TRY(sp_pipeline_flush(pipeline));
    while (!ready && !session->output_has_ended) {
        wait_for_output(session, SAVING_INTERVAL_NS);
        SP_TRY(sp_pipeline_collect(pipeline));
        SP_TRY(sp_pipeline_prepare_end(pipeline, &ready));
    }
    if (session->output_has_ended)
        return NULL;
    return sp_pipeline_end_segment(pipeline, last);
}

/* The rings are not drained while a segment ends, so it goes on until its files are saved. */
static struct sp_error *try_to_rotate(struct sp_session *session, uint64_t now_ns,
                                      uint64_t *rotation_ns)
{
    struct sp_pipeline *pipeline = session->pipeline;
    uint64_t length_ns = session->options->rotate_ns;
    const struct sp_recording *recording = sp_pipeline_recording(pipeline);
    bool ready;
    SP_TRY(sp_pipeline_prepare_end(pipeline, &ready));
    if (!ready && now_ns - recording->start_ns < length_ns + LONGEST_POSTPONEMENT_NS) {
        *rotation_ns = now_ns + FULL_OUTPUT_INTERVAL_NS;
        return NULL;
    }
    *rotation_ns = now_ns + length_ns - (now_ns - recording->origin_ns) % length_ns;
    SP_TRY(end_segment(session, false));
    if (session->output_has_ended)
        return NULL;
    return sp_pipeline_begin_segment(pipeline);
}

static bool targets_have_ended(const struct sp_session *session)
{
    const struct sp_target *target = &session->options->target;
    if (session->options->command && !session->child.is_running)
        return true;
    SP_FOR_EACH (pid, &target->pids)
        if (sp_pipeline_has_process(session->pipeline, *pid))
            return false;
    return target->kind == SP_TARGET_PIDS;
}

/* Returns with the time at which the recording is to end. */
static struct sp_error *record(struct sp_session *session, uint64_t *end_ns)
{
    const struct sp_rec_options *options = session->options;
    struct sp_pipeline *pipeline = session->pipeline;
    uint64_t origin_ns = sp_pipeline_recording(pipeline)->origin_ns;
    uint64_t now_ns = origin_ns;
    uint64_t stop_ns = options->duration_ns ? origin_ns + options->duration_ns : UINT64_MAX;
    uint64_t rotation_ns = options->rotate_ns ? origin_ns + options->rotate_ns : UINT64_MAX;
    uint64_t flush_ns = origin_ns + FLUSH_INTERVAL_NS;
    while (!targets_have_ended(session)) {
        /* The rings then overflow, and the kernel counts what is lost. */
        bool is_full = sp_output_backlog(session->output) > 2 * (size_t)SP_OUTPUT_BUFFER_BYTES;
        uint64_t due_ns = SP_MIN(SP_MIN(flush_ns, rotation_ns), now_ns + LONGEST_ROUND_INTERVAL_NS);
        due_ns = SP_MIN(due_ns, sp_pipeline_due_ns(pipeline, now_ns));
        if (is_full)
            due_ns = now_ns + FULL_OUTPUT_INTERVAL_NS;
        now_ns = wait_for_work(session, SP_MIN(due_ns, stop_ns), !is_full);
        if (session->is_asked_to_stop)
            stop_ns = SP_MIN(stop_ns, now_ns + (session->child.is_running ? GRACE_NS : 0));
        if (now_ns >= stop_ns || session->output_has_ended || targets_have_ended(session))
            break;
        if (is_full)
            continue;
        SP_TRY(sp_pipeline_round(pipeline, now_ns));
        if (now_ns >= flush_ns) {
            SP_TRY(sp_pipeline_flush(pipeline));
            flush_ns = now_ns + FLUSH_INTERVAL_NS;
        }
        if (options->rotate_ns && now_ns >= rotation_ns)
            SP_TRY(try_to_rotate(session, now_ns, &rotation_ns));
    }
    *end_ns = sp_clock_ns(CLOCK_MONOTONIC);
    return NULL;
}

static struct sp_error *record_to_the_end(struct sp_session *session)
{
    uint64_t end_ns;
    SP_TRY(record(session, &end_ns));
    if (session->output_has_ended)
        return NULL; /* it has the error */
    const struct sp_command_end *command_end = NULL;
    if (session->options->command && !session->child.is_running)
        command_end = &session->child.end;
    SP_TRY(sp_pipeline_last_round(session->pipeline, end_ns, command_end));
    return end_segment(session, true);
}

static const char *remedy_for_losses(const struct sp_rec_options *options,
                                     const struct sp_recording_totals *totals)
{
    /* -F has no bearing on how many waits are sampled. */
    if (options->off_cpu)
        return "record fewer waits with --off-cpu=N, or lower --stack-size";
    if (totals->dropped_samples)
        return "the output is too slow: lower -F, or use --scrub";
    return "lower -F or --stack-size";
}

static void print_summary(const struct sp_session *session, uint64_t bytes)
{
    const struct sp_recording_totals *totals = sp_pipeline_totals(session->pipeline);
    if (totals->lost_samples)
        sp_rec_notice("lost %" PRIu64 " of %" PRIu64 " samples; %s", totals->lost_samples,
                      totals->samples + totals->lost_samples,
                      remedy_for_losses(session->options, totals));
    if (session->options->quiet)
        return;
    if (session->options->backend == SP_BACKEND_CALLGRIND) {
        sp_rec_notice("wrote the counts, %" PRIu64 " KiB, to %s", (bytes + 1023) >> 10,
                      session->destination->path);
        return;
    }
    char earlier[48] = "";
    if (totals->segments > 1)
        snprintf(earlier, sizeof earlier, " and %" PRIu64 " before it", totals->segments - 1);
    sp_rec_notice("wrote %" PRIu64 " samples, %" PRIu64 " KiB, to %s%s", totals->samples,
                  (bytes + 1023) >> 10, session->destination->path, earlier);
}

/* Lets go of the targets, and of all else. False if anything has failed. */
static bool finish(struct sp_session *session, struct sp_error *error)
{
    sp_child_abandon(&session->child);
    if (session->output)
        sp_output_end(session->output);
    sp_backends_free(&session->backends);
    while (session->output && !session->output_has_ended)
        wait_for_output(session, SP_NS_PER_SECOND);
    uint64_t bytes = session->output ? sp_output_written(session->output) : 0;
    error = sp_error_first(error, sp_output_destroy(SP_TAKE(session->output)));
    bool has_failed = error != NULL;
    if (error && session->child.is_running)
        error = sp_error_remedy(error, "the recording ends here, and the command runs on");
    if (error)
        sp_rec_report(error);
    else
        print_summary(session, bytes);
    sp_pipeline_destroy(session->pipeline);
    sp_destination_free(session->destination);
    return !has_failed;
}

enum sp_session_outcome sp_session_run(struct sp_rec_options *options,
                                       struct sp_destination *destination,
                                       const struct sp_child *child)
{
    struct sp_session session = {
        .options = options, .child = *child, .destination = destination, .signal_fd = -1};
    struct sp_error *error = prepare(&session);
    if (!error)
        error = start(&session);
    if (!error)
        error = record_to_the_end(&session);
    bool succeeded = finish(&session, error);
    sp_close_at_scope_end(&session.signal_fd);
    if (succeeded || session.exec_has_failed)
        return SP_SESSION_DONE;
    return SP_SESSION_FAILED;
}
