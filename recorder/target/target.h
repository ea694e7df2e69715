/* What to record. */
#pragma once

#include <stdint.h>

#include "formats/base/vector.h"

struct sp_pids {
    uint32_t *items;
    size_t count, capacity;
};

enum sp_target_kind {
    SP_TARGET_COMMAND,
    SP_TARGET_PIDS, /* running processes, and all that descend from them */
    SP_TARGET_CGROUP,
    SP_TARGET_ALL,
};

struct sp_target {
    enum sp_target_kind kind;
    struct sp_pids pids;
    const char *cgroup;
    uint32_t keeper_pid; /* the child through which a target runs sp-rec (library/keeper.h), or 0 */
};

/* Turns thread IDs into their processes' IDs. An error if a process or the cgroup is not there. */
SP_MUST_CHECK struct sp_error *sp_target_resolve(struct sp_target *target);

/* Appends the processes that the target has now. sp-rec is never among the descendants. */
SP_MUST_CHECK struct sp_error *sp_target_list(const struct sp_target *target,
                                              struct sp_pids *processes);

/* Appends the process's threads: none if it is gone. */
SP_MUST_CHECK struct sp_error *sp_list_threads(uint32_t pid, struct sp_pids *threads);
