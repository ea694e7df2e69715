/* One perf map or jitdump that is copied into the spool as it grows. */
#pragma once

#include "recorder/capture/jit_filter.h"
#include "recorder/capture/jit_owner.h"
#include "recorder/capture/worker.h"

struct sp_jit_file;

/* Takes `fd`, also on failure: the jitdump, or the directory where the perf map may appear. */
SP_MUST_CHECK struct sp_error *sp_jit_file_create(struct sp_jit_filter filter, struct sp_key name,
                                                  const struct sp_jit_owner *owner, int fd,
                                                  struct sp_jit_file **file);

/* Has the worker copy what is new, or all of it in a new segment. */
SP_MUST_CHECK struct sp_error *sp_jit_file_poll(struct sp_jit_file *file, uint32_t segment,
                                                struct sp_worker *worker);

/* Has the worker free it, after the polls. With a time, the process ended then, and the rest is
 * copied first. Takes NULL too. */
SP_MUST_CHECK struct sp_error *sp_jit_file_finish(struct sp_jit_file *file, uint32_t segment,
                                                  uint64_t ended_ns, struct sp_worker *worker);
