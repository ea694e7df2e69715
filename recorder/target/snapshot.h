/* One reading of a process from /proc. */
#pragma once

#include "recorder/target/proc.h"
#include "recorder/target/scanner.h"
#include "recorder/target/target.h"

enum sp_snapshot_part {
    SP_SNAPSHOT_COMMAND = 1,
    SP_SNAPSHOT_THREADS = 2,
    SP_SNAPSHOT_MAPPINGS = 4,
    SP_SNAPSHOT_WHOLE = 7,
};

struct sp_snapshot {
    uint32_t pid;
    unsigned parts;
    uint64_t time_ns; /* just before the reading */
    struct sp_task_status status;
    struct sp_pids threads; /* sorted, and without a main thread that has ended */
    struct sp_buffer command, maps;
};

SP_MUST_CHECK struct sp_error *sp_snapshot_take(uint32_t pid, unsigned parts,
                                                struct sp_snapshot *snapshot);
void sp_snapshot_free(struct sp_snapshot *snapshot);

/* Passes on the records that make the tracker agree with the snapshot, which it uses up. */
SP_MUST_CHECK struct sp_error *sp_snapshot_state(struct sp_snapshot *snapshot,
                                                 const struct sp_scanner_options *options,
                                                 struct sp_tracker *tracker, struct sp_sink *sink);
