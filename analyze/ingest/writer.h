/* Where the parts of a run put what they find: rows, diagnostics and measurements. All of it goes
 * through the queue of batches, and so reaches the database in the order in which it was found. */
#pragma once

#include "analyze/ingest/batch_queue.h"

/* The last that were given, in the whole database. */
struct sp_last_ids {
    int64_t run, sample, region;
};

struct sp_run_writer {
    int64_t run_id;
    uint64_t origin_ns;
    struct sp_batch_queue *queue;
    struct sp_tallies *tallies;
    struct sp_last_ids *last_ids;
};

/* From the recording's clock to the run's. */
static inline int64_t sp_run_time(const struct sp_run_writer *writer, uint64_t time_ns)
{
    if (time_ns <= writer->origin_ns)
        return 0;
    return (int64_t)SP_MIN(time_ns - writer->origin_ns, INT64_MAX / 2);
}

#define sp_write_row(writer, row) sp_write_row_to(writer, SP_TABLE_OF(row), row)
SP_MUST_CHECK static inline struct sp_error *
sp_write_row_to(const struct sp_run_writer *writer, enum sp_store_table table, const void *row)
{
    return sp_batch_queue_add_row(writer->queue, table, row);
}

/* Gives the item's measurement the next sample id. */
SP_MUST_CHECK static inline struct sp_error *
sp_write_measurement(const struct sp_run_writer *writer, struct sp_batch_item *item)
{
    item->measurement.sample_id = ++writer->last_ids->sample;
    return sp_batch_queue_add(writer->queue, item);
}

SP_MUST_CHECK struct sp_error *sp_write_note(const struct sp_run_writer *writer,
                                             const struct sp_note_record *note);
/* The gap, and the diagnostic that goes with it. */
SP_MUST_CHECK struct sp_error *sp_write_gap(const struct sp_run_writer *writer,
                                            const struct sp_record *record);
