/* Finds CPython in another process, from the files that it has mapped. */
#pragma once

#include "recorder/agent/python_walk.h"
#include "recorder/target/tracker.h"

/* False if the process has no interpreter mapped. `tid` is one of its threads. */
bool sp_python_find_symbols(const struct sp_tracked_process *process, uint32_t tid,
                            struct sp_python_symbols *symbols);

/* The thread's ID in its own pid namespace, which is the one that the interpreter knows. */
uint32_t sp_python_own_tid(uint32_t pid, uint32_t tid);
