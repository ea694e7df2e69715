/* A producer of records: perf events, or the agent's channel. The session reads every backend in
 * rounds and merges their records by time. A round takes only what happened before it began: by
 * then the causes of those records are visible too, in whichever ring they are. */
#pragma once

#include <sys/types.h>

#include "formats/spool/record.h"

struct sp_backend {
    const struct sp_backend_operations *operations;
    int wake_fd;                  /* readable when a round is due; -1 if there is none */
    uint64_t longest_interval_ns; /* between rounds */
};

struct sp_backend_operations {
    /* Passes on its EVENT records. Called at the start of each segment. */
    struct sp_error *(*describe)(struct sp_backend *backend, struct sp_sink *sink);
    /* The command is forked as `pid`, and has not yet called exec. */
    struct sp_error *(*follow_command)(struct sp_backend *backend, pid_t pid);
    /* With `last`, nothing will be read later: report what is pending, such as losses. */
    struct sp_error *(*begin_round)(struct sp_backend *backend, uint64_t before_ns, bool last);
    /* The round's next record in time order, or NULL. The caller may change it until the next
     * call, and reads every round to its end. */
    struct sp_error *(*next)(struct sp_backend *backend, struct sp_record **record);
    /* The CPU time of the targets since the start. False if this backend does not count it. */
    bool (*cpu_time)(struct sp_backend *backend, uint64_t *total_ns);
    /* Stops sampling for good, and lets the targets run on. One last round follows. */
    void (*stop)(struct sp_backend *backend);
    void (*destroy)(struct sp_backend *backend);
};
