/* What is alive among the targets: processes, their threads and their executable mappings. It
 * follows the records in causal order, and forgets a process with its last thread. */
#pragma once

#include "formats/base/map.h"
#include "formats/base/range_map.h"
#include "formats/spool/record.h"

enum sp_language {
    SP_LANGUAGE_UNKNOWN,
    SP_LANGUAGE_GO,
    SP_LANGUAGE_OTHER,
};

/* What a mapping shows. Mappings with the same path, identity and flags share one, in any process.
 * It may be freed once no live process maps it. */
struct sp_tracked_file {
    const char *path;
    struct sp_file_identity identity;
    uint32_t flags;            /* enum sp_map_flag */
    enum sp_language language; /* kept for recorder/capture/goroutine.h */
    /* The tracker's own. */
    struct sp_tracked_file *same_hash;
    bool in_use;
};

struct sp_tracked_thread {
    uint32_t tid;
    uint64_t start_ns;
    char name[16];
    struct sp_switch_record last_switch; /* SP_SWITCH_OUT is set during a wait */
    struct sp_record *wait_stack;        /* a copy of the wait's sample, or NULL */
};

struct sp_tracked_process {
    uint32_t pid, parent_pid;
    uint64_t start_ns; /* with the pid, it names the process: see struct sp_task_record */
    struct sp_range_map mappings; /* each value is a struct sp_tracked_file */
    struct sp_map threads;        /* by tid */
    char name[16];
    char *command;              /* NULL until a COMMAND record gives it */
    uint64_t arguments_start;   /* where stack copies are cut; 0 until it is known */
    struct sp_range_map stacks; /* kept for recorder/capture/far_stack.h */
    uint64_t stacks_listed_ns;
};

/* A zeroed tracker is empty. */
struct sp_tracker {
    struct sp_map processes; /* by pid */
    struct sp_map files;     /* by hash */
    size_t file_count, sweep_at;
};

void sp_tracker_free(struct sp_tracker *tracker);

/* NULL if it is not known. A process stays at its address until it ends or calls exec. */
static inline struct sp_tracked_process *sp_tracker_process(const struct sp_tracker *tracker,
                                                            uint32_t pid)
{
    return sp_map_pointer(&tracker->processes, pid);
}

/* Follows a record of any type. */
SP_MUST_CHECK struct sp_error *sp_tracker_apply(struct sp_tracker *tracker,
                                                const struct sp_record *record);

/* Keeps a copy of the sample that gives the stack of its thread's next wait, for restating. */
SP_MUST_CHECK struct sp_error *sp_tracker_keep_wait_stack(struct sp_tracker *tracker,
                                                          const struct sp_record *sample);

/* Passes on all that is known, as LIVE_PROCESS, COMMAND, LIVE_THREAD and MAP records, and each open
 * wait as its sample and SWITCH. The sink must not change the tracker. */
SP_MUST_CHECK struct sp_error *sp_tracker_restate(const struct sp_tracker *tracker,
                                                  uint64_t time_ns, struct sp_sink *sink);
