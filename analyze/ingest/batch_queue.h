/* Takes the items of an analysis in order, has their samples unwound by a pool of threads, and
 * commits them in the same order. All calls come from one thread, which also does the committing.
 */
#pragma once

#include "analyze/ingest/commit.h"

struct sp_batch_queue;

/* With no threads, each batch is unwound and committed as soon as it is full. `planner` may be
 * NULL. */
SP_MUST_CHECK struct sp_error *sp_batch_queue_create(unsigned threads, struct sp_site_table *sites,
                                                     struct sp_planner *planner,
                                                     struct sp_committer *committer,
                                                     struct sp_batch_queue **queue);
/* Drops what is not committed. Call it before the source of that is destroyed. */
void sp_batch_queue_destroy(struct sp_batch_queue *queue);

/* Ends the current batch. The next samples are those of `block`, which is taken over. */
SP_MUST_CHECK struct sp_error *sp_batch_queue_begin(struct sp_batch_queue *queue,
                                                    struct sp_sample_block *block);
void sp_batch_queue_set_policy(struct sp_batch_queue *queue, struct sp_copy_policy policy);

/* Call it for every sample of the block. It takes over the snapshot, which is NULL for a sample
 * that no item will ask for. */
SP_MUST_CHECK struct sp_error *sp_batch_queue_add_sample(struct sp_batch_queue *queue,
                                                         struct sp_process_snapshot *snapshot,
                                                         const struct sp_record *sample);
SP_MUST_CHECK struct sp_error *sp_batch_queue_add(struct sp_batch_queue *queue,
                                                  const struct sp_batch_item *item);
/* For what the next item points at. It is freed once that item is committed. */
struct sp_arena *sp_batch_queue_arena(struct sp_batch_queue *queue);
/* The row and its text are copied. */
SP_MUST_CHECK struct sp_error *sp_batch_queue_add_row(struct sp_batch_queue *queue,
                                                      enum sp_store_table table, const void *row);

/* Commits everything. The current block must have no more samples to come. */
SP_MUST_CHECK struct sp_error *sp_batch_queue_drain(struct sp_batch_queue *queue);
