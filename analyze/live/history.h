/* What must be remembered of the old part of a recording to understand the rest of it.
 *
 * It takes the records in order, and keeps those that still matter: the start, name and mappings of
 * each running task and of the processes that it was forked from, the regions that are open, and
 * Python's code objects.
 * So its size follows what is running, and not how long the recording is. */
#pragma once

#include "formats/base/map.h"
#include "formats/base/vector.h"
#include "formats/spool/record.h"

struct sp_past_record {
    enum sp_record_type type;
    uint32_t pid, tid;
    uint64_t time_ns;
    size_t offset, size; /* of its fields */
};

/* Zeroed, it is empty. */
struct sp_history {
    SP_VECTOR(struct sp_past_record) records;
    struct sp_buffer fields;
    size_t pruned_count;   /* of records, after the last pruning */
    struct sp_map running; /* from tid to pid */
    uint64_t counted_ns;   /* the last CPU_TIME */
};

SP_MUST_CHECK struct sp_error *sp_history_add(struct sp_history *history,
                                              const struct sp_record *record);
/* Drops what no longer matters. Adding does so too, now and then. */
SP_MUST_CHECK struct sp_error *sp_history_prune(struct sp_history *history);
/* The record borrows from the history until that changes. */
void sp_history_get(const struct sp_history *history, size_t index, struct sp_record *record);
void sp_history_free(struct sp_history *history);
