/* The regions that the program has marked and that are open, thread by thread. A region's row is
 * written when it closes. One that is open at a checkpoint is written without an end, and again
 * later. */
#pragma once

#include "analyze/ingest/writer.h"

/* Zeroed but for `writer`, it is empty. */
struct sp_open_regions {
    const struct sp_run_writer *writer;
    struct sp_map by_thread;
    size_t count;
};

/* The id of the thread's innermost open region, or SP_NULL. */
int64_t sp_innermost_region(const struct sp_open_regions *regions, const struct sp_thread *thread);

/* Takes a REGION_BEGIN or REGION_END. */
SP_MUST_CHECK struct sp_error *sp_regions_take_mark(struct sp_open_regions *regions,
                                                    const struct sp_thread *thread,
                                                    const struct sp_record *record);

/* The thread ends, or calls exec. */
SP_MUST_CHECK struct sp_error *sp_regions_end_thread(struct sp_open_regions *regions,
                                                     const struct sp_thread *thread,
                                                     uint64_t time_ns);
/* Closes all of them at the time, after which nothing is known. */
SP_MUST_CHECK struct sp_error *sp_regions_interrupt(struct sp_open_regions *regions,
                                                    uint64_t time_ns);

/* Opens one that an earlier analysis stored as open. The outermost comes first. */
SP_MUST_CHECK struct sp_error *sp_regions_restore(struct sp_open_regions *regions,
                                                  const struct sp_region_row *row);
SP_MUST_CHECK struct sp_error *sp_regions_write_open(const struct sp_open_regions *regions);

/* Leaves it empty. */
void sp_regions_free(struct sp_open_regions *regions);
