/* The processes and threads of one run, and what each process has mapped, as records tell it. */
#pragma once

#include "analyze/process/snapshot.h"
#include "formats/base/map.h"

#define SP_STILL_RUNNING UINT64_MAX

struct sp_process {
    int64_t id, parent_id; /* 0 for no parent */
    uint32_t pid;
    const char *name, *command; /* NULL if unknown */
    uint64_t start_ns, end_ns;
    uint64_t stored_end_ns; /* as an earlier analysis stored it, or 0 */
    uint64_t stored_digest; /* of its row as it was last written; the caller's */
    struct sp_thread *threads;
    size_t running_threads;

    struct sp_range_map mappings; /* the values are struct sp_binary */
    uint64_t layout;              /* changes with the mappings, and is never used again */
    uint64_t known_since;         /* the `losses` of sp_tasks when it was last stated in full */
    bool mappings_lost;
    bool inside_exec;               /* its registers may still be those of the program before */
    struct sp_process *forked_from; /* NULL if it began with an exec */
    enum sp_runtime runtime;
    bool jit_opened;
    struct sp_shared_jit *jit;
    struct sp_process_snapshot *snapshot; /* NULL unless one is up to date */
    uint64_t snapshot_jit_changes;
};

struct sp_thread {
    int64_t id;
    uint32_t tid;
    struct sp_process *process;
    const char *name; /* NULL if unknown */
    uint64_t start_ns, end_ns;
    struct sp_thread *next_in_process;
    uint64_t stored_end_ns, stored_digest; /* as in a process */
    const char *stored_name;
    uint64_t named_ns; /* when it took its name, if that is known */
};

/* A name that a thread had until it took another. */
struct sp_former_name {
    const struct sp_thread *thread;
    const char *name;
    uint64_t end_ns;
};

/* What the runs of one analysis share. */
struct sp_task_context {
    struct sp_binaries *binaries;
    int64_t last_process_id, last_thread_id;
    uint64_t last_layout;
};

enum {
    SP_RECENTLY_ENDED = 64,
    SP_MAX_TASKS = 1 << 21,            /* processes, and threads, in one run */
    SP_MAX_PROCESS_MAPPINGS = 1 << 16, /* executable ones */
    SP_MAX_LIVE_MAPPINGS = 1 << 23,    /* in all processes at once */
};

/* Zeroed but for `context` and `arch`, it is empty. */
struct sp_tasks {
    struct sp_task_context *context;
    enum sp_arch arch;
    SP_VECTOR(struct sp_process *) processes;
    SP_VECTOR(struct sp_thread *) threads;
    SP_VECTOR(struct sp_former_name) former_names; /* the caller takes them away */

    struct sp_map process_by_pid, thread_by_tid;
    struct sp_map process_by_start, thread_by_start; /* to know one again when it is restated */
    struct sp_interner names;
    struct sp_arena storage;
    uint64_t losses, last_loss_ns;
    uint64_t jit_changes;
    bool records_were_lost;
    /* A task is sampled a little after its EXIT, so its mappings are kept a while. */
    struct sp_process *recently_ended[SP_RECENTLY_ENDED];
    size_t ended_count, mapping_count;
};

void sp_tasks_free(struct sp_tasks *tasks);

/* Takes a record about a task or a mapping, and ignores any other. */
SP_MUST_CHECK struct sp_error *sp_tasks_apply(struct sp_tasks *tasks,
                                              const struct sp_record *record);

/* From `time_ns` on, every process may have changed unseen: a new segment starts, or, with
 * `records_lost`, records are missing. One that is not restated counts as another, unknown one. */
void sp_tasks_doubt_all(struct sp_tasks *tasks, uint64_t time_ns, bool records_lost);

/* After a segment: ends, at the time when they were last seen, the processes that it did not state.
 * `losses` is the count at its start. */
void sp_tasks_end_unstated(struct sp_tasks *tasks, uint64_t losses, uint64_t last_seen_ns);

/* After a segment that precedes stored ones: what runs at its end ends where those say, or, if they
 * do not have it, there. A thread takes the name that they give. */
SP_MUST_CHECK struct sp_error *sp_tasks_end_before_later(struct sp_tasks *tasks, uint64_t end_ns);

/* The record's thread, which is added without a name if it is not known. */
SP_MUST_CHECK struct sp_error *
sp_tasks_thread(struct sp_tasks *tasks, const struct sp_record *record, struct sp_thread **thread);

/* The thread that last had the record's pid and tid, even if it has ended. NULL if none is known.
 */
struct sp_thread *sp_tasks_last_thread(const struct sp_tasks *tasks,
                                       const struct sp_record *record);

/* Whether the process is known for sure, and so has a name. */
bool sp_tasks_knows_process(const struct sp_tasks *tasks, uint32_t pid);

/* Whether the task of a LIVE_PROCESS or LIVE_THREAD record is among them, running or not. */
bool sp_tasks_has_restated(const struct sp_tasks *tasks, const struct sp_record *record);

/* For time until `end_ns` of which only the process is known: a thread "[unknown]" with tid 0. */
SP_MUST_CHECK struct sp_error *sp_tasks_unknown_thread(struct sp_tasks *tasks,
                                                       struct sp_process *process, uint64_t end_ns,
                                                       struct sp_thread **thread);

/* For time of which not even that is known: the only thread, an unknown one of the only process, or
 * one of a process "[unknown]" with pid 0. */
SP_MUST_CHECK struct sp_error *sp_tasks_stand_in(struct sp_tasks *tasks, uint64_t origin_ns,
                                                 uint64_t end_ns, struct sp_thread **thread);

/* Adds what an earlier analysis stored, so that it keeps its id. Only the public columns of the
 * model count, and the thread's `process`. */
SP_MUST_CHECK struct sp_error *sp_tasks_restore_process(struct sp_tasks *tasks,
                                                        const struct sp_process *model,
                                                        struct sp_process **process);
SP_MUST_CHECK struct sp_error *sp_tasks_restore_thread(struct sp_tasks *tasks,
                                                       const struct sp_thread *model,
                                                       struct sp_thread **thread);

/* The process as it is now. The caller releases it. */
SP_MUST_CHECK struct sp_error *sp_tasks_snapshot(struct sp_tasks *tasks, struct sp_process *process,
                                                 struct sp_process_snapshot **snapshot);

/* More has come of the perf map or jitdump with this name. */
void sp_tasks_reload_jit(struct sp_tasks *tasks, const char *file_name);
