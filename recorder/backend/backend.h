/* A producer of records: perf events, or the preloaded agent's channel. The session reads every
 * backend in rounds and merges their records by time. A round takes only what happened before it
 * began: by then the causes of those records are visible too, in whichever ring they are.
 *
 * Once a backend is created, nothing asks which one it is. What differs is in its operations and
 * its traits. */
#pragma once

#include <sys/types.h>

#include "formats/spool/record.h"

/* What is true of a backend's samples and tasks. */
struct sp_backend_traits {
    const char *name; /* as the spool states it */
    uint32_t stack_size;
    bool has_wait_stacks;
    bool reports_command_lines; /* else they are read from /proc */
    bool lists_mappings;        /* it reads them from /proc, and sees none being made */
    bool loses_setuid_programs; /* it reports their exec as an EXIT, and then nothing more */
    bool has_channel;
    int channel_id; /* then: its System V ID */
};

struct sp_backend {
    const struct sp_backend_operations *operations;
    struct sp_backend_traits traits;
    int wake_fd;                  /* readable when a round is due; -1 if there is none */
    uint64_t longest_interval_ns; /* between rounds */
};

struct sp_backend_operations {
    /* The command is forked as `pid`, and has not yet called exec. The backend may point
     * `*environment` to one of its own for the command to run in. */
    struct sp_error *(*follow_command)(struct sp_backend *backend, pid_t pid, char *const *command,
                                       char ***environment);
    /* For a target other than a command; NULL in a backend that cannot attach. From `attach` on,
     * changes to tasks and mappings are reported, and from `start_sampling` on, samples too. */
    struct sp_error *(*attach)(struct sp_backend *backend);
    struct sp_error *(*start_sampling)(struct sp_backend *backend);
    /* Passes on its EVENT records. Called at the start of each segment. */
    struct sp_error *(*describe)(struct sp_backend *backend, struct sp_sink *sink);

    /* With `last`, nothing will be read later: report what is pending, such as losses. */
    struct sp_error *(*begin_round)(struct sp_backend *backend, uint64_t before_ns, bool last);
    /* The round's next record in time order, or NULL. The caller may change it until the next
     * call, and reads every round to its end. */
    struct sp_error *(*next)(struct sp_backend *backend, struct sp_record **record);
    /* Sees each new record, whatever its source, and may change it. False leaves the record out.
     * NULL in a backend that admits all. */
    bool (*admit)(struct sp_backend *backend, struct sp_record *record);
    /* Whether a thread whose wait has just been passed on may have had a CPU since, up to this very
     * moment. NULL in a backend that reports no waits. */
    bool (*has_resumed)(struct sp_backend *backend, uint32_t tid);
    /* The CPU time of the targets since the start. False if this backend does not count it. */
    bool (*cpu_time)(struct sp_backend *backend, uint64_t *total_ns);

    /* Stops sampling for good, and lets the targets run on. One last round follows.
     * `command_cpu_time_ns` is what wait4 told of the recorded command, or 0. */
    void (*stop)(struct sp_backend *backend, uint64_t command_cpu_time_ns);
    void (*destroy)(struct sp_backend *backend);
};
