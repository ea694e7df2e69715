/* What to record, how, and where to put it. cli/arguments.h fills this in from a command line, and
 * has refused what does not go together. */
#pragma once

#include "recorder/backend/callgrind/command.h"
#include "recorder/backend/perf/events.h"
#include "recorder/capture/capture.h"
#include "recorder/target/target.h"

enum sp_backend_choice {
    SP_BACKEND_AUTO,
    SP_BACKEND_PERF,
    SP_BACKEND_SIGNAL,
    SP_BACKEND_CALLGRIND,
};

/* The strings are argv's. */
struct sp_rec_options {
    bool wants_help, wants_version, quiet;
    char **command; /* NULL if there is none */
    struct sp_target target;
    uint64_t duration_ns; /* 0 for no limit */

    enum sp_backend_choice backend;
    struct sp_callgrind_command callgrind; /* with that backend, what is run for `command` */
    struct sp_event_choice events[SP_MAX_CHOSEN_EVENTS]; /* at least one, each with a rate */
    uint32_t event_count;
    uint32_t stack_size;    /* a multiple of 8; 0 for the default */
    uint64_t heap_interval; /* 0 without --heap */
    uint32_t wait_period;   /* one wait in this many gets a stack; 0 without --off-cpu */
    bool off_cpu, regions, paused, python;

    const char *output;
    bool force;
    uint64_t rotate_ns, keep; /* 0 for no rotation, and for no limit */
    struct sp_capture_options capture;
    SP_VECTOR(const char *) labels; /* each is KEY=VALUE */
};

/* The target is a program that has started sp-rec through spoolprof/record.h. */
static inline bool sp_rec_serves_library(const struct sp_rec_options *options)
{
    return options->target.keeper_pid != 0;
}

/* What was asked for that the signal backend cannot do; NULL if there is nothing. */
const char *sp_rec_needs_perf_for(const struct sp_rec_options *options);

/* The ID of the event that gives the stacks of waits. The chosen events have those before it,
 * and the stacks of wakers the one after it. */
static inline uint32_t sp_rec_wait_event(const struct sp_rec_options *options)
{
    return options->event_count;
}

/* Only a thread itself can read its Python frames at the very moment of its sample. */
static inline bool sp_rec_samples_python_inside(const struct sp_rec_options *options)
{
    return options->python && options->target.kind == SP_TARGET_COMMAND &&
           options->backend != SP_BACKEND_PERF;
}

static inline bool sp_rec_needs_agent(const struct sp_rec_options *options)
{
    return options->heap_interval || options->regions || options->paused;
}
