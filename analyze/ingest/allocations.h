/* The sampled allocations that have not been freed. Each free is matched with the one that it ends.
 * A row is written at the free, and also at the first checkpoint that finds it live. */
#pragma once

#include "analyze/ingest/writer.h"

/* Zeroed but for `writer`, it is empty. */
struct sp_live_allocations {
    const struct sp_run_writer *writer;
    struct sp_map by_process; /* each has a map by address */
};

/* `is_stored` is for one that an earlier analysis stored. */
SP_MUST_CHECK struct sp_error *sp_allocations_add(struct sp_live_allocations *allocations,
                                                  const struct sp_allocation_row *row,
                                                  uint64_t time_ns, bool is_stored);
SP_MUST_CHECK struct sp_error *sp_allocations_take_free(struct sp_live_allocations *allocations,
                                                        const struct sp_process *process,
                                                        const struct sp_record *record);
SP_MUST_CHECK struct sp_error *sp_allocations_write_live(struct sp_live_allocations *allocations);

/* Leaves it empty. */
void sp_allocations_free(struct sp_live_allocations *allocations);
