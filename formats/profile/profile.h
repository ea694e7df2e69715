/* What reports and exporters are fed: the part of a database that the filters chose.
 *
 * A table marked "by id" is indexed by the database's own id. Its entry 0, and any other whose `id`
 * is 0, is a blank that stands for "unknown", so every id in a profile can be looked up unchecked.
 * Text is valid UTF-8, and may hold any character but NUL. It is NULL where unknown, unless the
 * field says otherwise. Weights are not negative, and their sum over an event fits an int64_t. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "formats/base/vector.h"
#include "formats/profile/argument.h"
#include "formats/profile/wait_reason.h"

/* For a number that is not known, where the field says that it may be. */
#define SP_UNKNOWN INT64_C(-1)

/* Times since a run's start. An open end is INT64_MIN or INT64_MAX. */
struct sp_window {
    int64_t from_ns, to_ns;
};

struct sp_profile_run {
    uint32_t id;
    bool selected, scrubbed, intact;
    const char *recording_id, *source, *command, *started_at, *host, *kernel, *arch, *backend;
    int64_t duration_ns, samples, lost_samples;
    int64_t stack_size, cpu_time_ns, exit_status; /* may be SP_UNKNOWN */
    struct sp_window window;                      /* of --from and --to, if it is selected */
};

/* Whether each of its samples is all that one stack weighs, so that their number says nothing. */
bool sp_run_has_sums(const struct sp_profile_run *run);

struct sp_profile_label {
    uint32_t run_id;
    const char *key, *value; /* never NULL */
};

struct sp_profile_figures {
    int64_t samples, weight, complete_samples, guessed_samples, unnamed_samples;
    /* The part of `samples` and `weight` that is counted time, and not samples that were taken. */
    int64_t unsampled_rows, unsampled_weight;
};

/* Each sum stops at INT64_MAX. */
void sp_add_figures(struct sp_profile_figures *sum, const struct sp_profile_figures *figures);

static inline int64_t sp_samples_taken(const struct sp_profile_figures *figures)
{
    return figures->samples - figures->unsampled_rows;
}

enum sp_profile_unit {
    SP_PROFILE_COUNT,
    SP_PROFILE_NANOSECONDS,
    SP_PROFILE_BYTES,
};

/* One event of one run. */
struct sp_profile_event {
    uint32_t id, run_id;
    bool selected;
    bool is_wait; /* a sample lasts from its time for as long as its weight */
    bool is_wall; /* it stands for cpu, off-cpu and runnable; `is_wait` holds of the last two */
    uint32_t whole_id; /* the event `wall` that shows this one's samples; else 0 */
    bool is_off_cpu;   /* its samples are the rows of the view `waits` */
    enum sp_profile_unit unit;
    const char *name, *unit_name;       /* never NULL */
    struct sp_profile_figures recorded; /* whatever the filters */
    struct sp_profile_figures shown;    /* of the samples that pass them */
};

/* Whether the run has counted every occurrence of the event, and not sampled some. */
bool sp_event_is_exact(const struct sp_profile_run *run, const struct sp_profile_event *event);

struct sp_profile_diagnostic {
    uint32_t run_id;
    const char *severity, *kind, *advice; /* never NULL */
    const char *subject;
    int64_t samples;   /* may be SP_UNKNOWN */
    const char *event; /* the one that it affects most, if that is known */
    double share;      /* of that event's weight */
};

struct sp_profile_gap {
    uint32_t run_id;
    const char *reason; /* never NULL */
    int64_t start_ns, end_ns;
    int64_t samples; /* may be SP_UNKNOWN */
};

struct sp_profile_process {
    uint32_t id, run_id, parent_id;
    int64_t pid, start_ns, end_ns;
    const char *name, *command;
};

struct sp_profile_thread {
    uint32_t id, process_id;
    bool selected; /* under any of its names */
    int64_t tid, start_ns, end_ns;
    const char *name; /* the last one */
    uint32_t first_former_name, former_names;
};

/* A thread under one of its names. */
struct sp_profile_named_thread {
    uint32_t thread_id;
    bool selected;  /* by its run, --pid, --tid, --process and --thread */
    int64_t end_ns; /* when it took another name */
    const char *name;
    uint32_t first_id; /* of the entries that have this thread and this name */
};

struct sp_profile_module {
    uint32_t id;
    const char *name, *path, *build_id, *symbols_from;
    int64_t mtime_ns; /* of the binary, on the wall clock; may be SP_UNKNOWN */
};

struct sp_profile_function {
    uint32_t id, module_id, file_id, line; /* 0 where unknown */
    bool unnamed;
    const char *name; /* never NULL */
    const char *signature;
};

enum sp_profile_frame_kind {
    SP_PROFILE_USER,
    SP_PROFILE_KERNEL,
    SP_PROFILE_JIT,
    SP_PROFILE_PYTHON,
};

struct sp_profile_frame {
    uint32_t id, function_id, outer_function_id, module_id, file_id, line; /* 0 where unknown */
    enum sp_profile_frame_kind kind;
    bool inlined; /* into the next frame towards the root */
    bool has_address;
    uint64_t address;
    const char *symbol;
};

/* Leaf first, after --hide-module and --no-inlines, so two stacks may read the same. One that a
 * sample has is never empty. */
struct sp_profile_stack {
    const uint32_t *frame_ids;
    uint32_t depth;
};

struct sp_profile_region {
    uint32_t id, parent_id, run_id, thread_id, depth;
    bool selected; /* its thread is, it overlaps --from and --to, and it is within --region */
    const char *name, *path;
    int64_t start_ns, end_ns;
};

enum sp_profile_unwind {
    SP_PROFILE_COMPLETE,
    SP_PROFILE_TRUNCATED,
    SP_PROFILE_MISSING_BINARY,
    SP_PROFILE_NO_UNWIND_INFO,
    SP_PROFILE_BROKEN,
    SP_PROFILE_UNWIND_UNKNOWN,
    SP_PROFILE_UNSAMPLED, /* counted CPU time that no sample covers */
};

/* Whether the stack's outermost frame may not be its root. */
static inline bool sp_profile_lacks_callers(enum sp_profile_unwind unwind)
{
    return unwind != SP_PROFILE_COMPLETE && unwind != SP_PROFILE_UNSAMPLED;
}

/* Of a sample that is no wait, the length is 0. Only an off-cpu sample has the rest. */
struct sp_profile_wait {
    int64_t length_ns; /* its weight, unless it stands for several waits */
    int64_t woken_ns;  /* within the wait; may be SP_UNKNOWN */
    int64_t object;    /* may be SP_UNKNOWN */
    enum sp_wait_reason reason;
    uint32_t waker_thread_id, waker_stack_id; /* 0 for none */
};

struct sp_profile;

struct sp_object_name {
    char text[24];
};

/* "0x7f3a10", "fd 3", or "#12" in a scrubbed run. It is empty for SP_UNKNOWN. */
struct sp_object_name sp_name_wait_object(const struct sp_profile *profile, uint32_t process_id,
                                          enum sp_wait_reason reason, int64_t object);

struct sp_profile_sample {
    int64_t id, time_ns, weight; /* a wait is cut to --from and --to */
    int64_t cpu;                 /* may be SP_UNKNOWN */
    uint32_t event_id, thread_id, stack_id, region_id;
    uint32_t stored_event_id; /* `event_id`, or for `wall` the part that the sample is of */
    uint32_t named_thread_id; /* the thread, with the name that it had at the time */
    enum sp_profile_unwind unwind;
    bool guessed;
    int64_t size, freed_ns; /* of an allocation; else SP_UNKNOWN, as is a free that never came */
    struct sp_profile_wait wait;
};

/* What is selected where --run and --event do not say. */
enum sp_scope {
    SP_SCOPE_ONE_EVENT,  /* the main event of the last run */
    SP_SCOPE_ALL_RUNS,   /* the main event, in every run that has it */
    SP_SCOPE_ALL_EVENTS, /* every event of the last run */
    SP_SCOPE_EVERYTHING,
};

enum sp_sample_order {
    SP_ORDER_STORED,    /* the quickest; roughly by run and time */
    SP_ORDER_BY_THREAD, /* by thread_id, then by time */
};

/* An error ends the iteration, and is its result. */
typedef struct sp_error *sp_sample_visitor(void *context, const struct sp_profile_sample *sample);

enum sp_totals_kind {
    SP_TOTALS_FUNCTIONS,
    SP_TOTALS_OUTER_FUNCTIONS, /* inlined code is charged to its host */
    SP_TOTALS_LINES,
    SP_TOTALS_CALLS, /* `function_id` is the callee, and only `total` and `total_samples` are set */
};

struct sp_totals; /* totals.h */

struct sp_profile {
    /* By id. These hold the whole database: see `selected`. */
    SP_VECTOR(struct sp_profile_run) runs;
    SP_VECTOR(struct sp_profile_event) events;
    SP_VECTOR(struct sp_profile_process) processes;
    SP_VECTOR(struct sp_profile_thread) threads;
    /* Each thread's last name has the thread's own id. Former names follow, by thread and time. */
    SP_VECTOR(struct sp_profile_named_thread) named_threads;
    SP_VECTOR(struct sp_profile_module) modules;
    SP_VECTOR(const char *) files;
    SP_VECTOR(struct sp_profile_function) functions;

    /* By id. An exporter always has them; a report asks for them (analyze/query/selection.h). */
    SP_VECTOR(struct sp_profile_frame) frames;
    SP_VECTOR(struct sp_profile_stack) stacks;
    SP_VECTOR(struct sp_profile_region) regions;

    /* Of the selected runs only. Diagnostics come warnings first, then by samples. */
    SP_VECTOR(struct sp_profile_label) labels;
    SP_VECTOR(struct sp_profile_diagnostic) diagnostics;
    SP_VECTOR(struct sp_profile_gap) gaps;

    /* The main event and its run: what to show first, and the unit if only one event name is
     * selected. Both are the blank if nothing was sampled. */
    const struct sp_profile_event *event;
    const struct sp_profile_run *run;
    const char *filters; /* as they would be typed; "" for none */
    bool narrowed;       /* the filters do more than choose runs and events */

    /* Visits the samples that pass the filters. It may be called again, but not by the visitor. */
    struct sp_error *(*for_each_sample)(const struct sp_profile *profile,
                                        enum sp_sample_order order, sp_sample_visitor *visit,
                                        void *context);
    /* Visits the cpu, off-cpu and runnable samples of the selected runs, by thread and time,
     * whichever event is selected. A wait that a rotation cut comes as one. The other filters apply
     * if `filtered`. Stacks must be loaded. */
    struct sp_error *(*for_each_in_time)(const struct sp_profile *profile, bool filtered,
                                         sp_sample_visitor *visit, void *context);
    /* Visits the arguments of the samples that pass the filters, by sample and depth. It is NULL in
     * a profile that is to be passed around. */
    struct sp_error *(*for_each_argument)(const struct sp_profile *profile,
                                          sp_argument_visitor *visit, void *context);
    /* Fills an empty `totals` for one selected event. */
    struct sp_error *(*totals)(const struct sp_profile *profile, uint32_t event_id,
                               enum sp_totals_kind kind, struct sp_totals *totals);
};

struct sp_stack_weight {
    int64_t weight, samples;
};

/* Sums the samples of one event, or for 0 of all that are selected, which must then share a unit.
 * `*weights` is indexed like `stacks`, and the caller frees it. */
SP_MUST_CHECK struct sp_error *sp_profile_sum_stacks(const struct sp_profile *profile,
                                                     uint32_t event_id,
                                                     struct sp_stack_weight **weights);

/* When the run started, in nanoseconds since 1970; SP_UNKNOWN if that is not known. */
int64_t sp_profile_start_ns(const struct sp_profile_run *run);

/* The words of the database's `unwind` and `kind` columns. */
const char *sp_profile_unwind_name(enum sp_profile_unwind unwind);
const char *sp_profile_kind_name(enum sp_profile_frame_kind kind);

/* A copy of the name as `stacks.folded` writes it, for the caller to free; NULL without memory. */
char *sp_folded_name(const char *name);

static inline const struct sp_profile_frame *sp_profile_frame_at(const struct sp_profile *profile,
                                                                 uint32_t stack_id, uint32_t depth)
{
    return &profile->frames.items[profile->stacks.items[stack_id].frame_ids[depth]];
}

static inline uint32_t sp_profile_root_function(const struct sp_profile *profile, uint32_t stack_id)
{
    uint32_t depth = profile->stacks.items[stack_id].depth;
    return sp_profile_frame_at(profile, stack_id, depth - 1)->function_id;
}

static inline const struct sp_profile_process *
sp_profile_process_of(const struct sp_profile *profile, uint32_t thread_id)
{
    return &profile->processes.items[profile->threads.items[thread_id].process_id];
}

/* Whether Callgrind counted a selected run with pauses. It does not know the callers at a resume,
 * so one of them is in no stack until it is returned to, and is a root from then on. */
bool sp_profile_has_paused_counts(const struct sp_profile *profile);

/* Why Callgrind's count for the regions of this one's name is not known, or NULL. */
const struct sp_profile_diagnostic *sp_doubt_of_region(const struct sp_profile *profile,
                                                       const struct sp_profile_region *region);
