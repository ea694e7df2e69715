/* Decides from a process's mappings which JIT files it may write, and starts to follow them. */
#pragma once

#include "recorder/capture/jit_file.h"
#include "recorder/target/tracker.h"

/* Zeroed, it follows nothing. */
struct sp_jit_watch {
    uint64_t started_ns; /* of the process's fork or exec, if the caller saw it */
    bool scrub;
    bool looked_for_map;
    struct sp_jit_owner owner;
    struct sp_jit_file *perf_map, *jitdump;
};

/* Generated code calls for a perf map, and a jitdump is announced by mapping it. `task` is a
 * thread of the process. */
SP_MUST_CHECK struct sp_error *sp_jit_watch_mapping(struct sp_jit_watch *watch,
                                                    const struct sp_tracked_process *process,
                                                    uint32_t task, const struct sp_map_record *map);

/* As sp_jit_file_poll and sp_jit_file_finish, for both files. */
SP_MUST_CHECK struct sp_error *sp_jit_watch_poll(const struct sp_jit_watch *watch, uint32_t segment,
                                                 struct sp_worker *worker);
SP_MUST_CHECK struct sp_error *sp_jit_watch_finish(struct sp_jit_watch *watch, uint32_t segment,
                                                   uint64_t ended_ns, struct sp_worker *worker);
