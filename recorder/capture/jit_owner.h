/* What must be learnt of a process while it lives, to find its JIT files and to trust them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct sp_jit_owner {
    uint32_t own_pid; /* in its innermost pid namespace */
    uid_t uid;
    uint64_t born_ns; /* on the clock that stamps files */
};

/* `started_ns` is the time of its fork or exec, or 0 if that was not seen. A process that has
 * already ended is taken to have shared the recorder's user and namespaces. */
void sp_jit_owner_learn(uint32_t task, uint32_t pid, uint64_t started_ns,
                        struct sp_jit_owner *owner);

/* An O_PATH descriptor of the directory where it writes its perf map, which outlives its mount
 * namespace; or -1. */
int sp_jit_owner_open_map_directory(uint32_t task);

/* Whether this process can have written the file: not another user, nor an earlier process. */
bool sp_jit_owner_wrote(const struct sp_jit_owner *owner, const struct stat *status);
