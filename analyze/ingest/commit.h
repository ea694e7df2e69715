/* Committing a batch gives its stacks their ids, adds them to the tallies, and stores its rows. It
 * is the one step of an analysis that must see every sample in order. */
#pragma once

#include "analyze/goroutine/callers.h"
#include "analyze/ingest/argument_rows.h"
#include "analyze/ingest/batch.h"
#include "analyze/ingest/flaws.h"

/* Zeroed but for the first group of fields, it is ready. */
struct sp_committer {
    struct sp_store *store;
    struct sp_locator *locator;
    struct sp_site_table *sites;
    struct sp_argument_rows arguments;

    struct sp_flaws flaws;
    struct sp_wait_causes causes;
    struct sp_map wait_stacks, waker_stacks; /* by the id of the thread that waits */
    /* Of the last wait, for its row of _waits, which is the item after it. */
    struct sp_wait_cause last_cause;
    uint32_t last_waker_stack_id;
    struct sp_go_callers *go_callers;     /* NULL until the input needs it */
    struct sp_recovered_stacks go_stacks; /* of one batch */
    SP_VECTOR(uint32_t) joined_sites;     /* of one stack with recovered frames */
    uint64_t malformed_samples;
};

/* An input gives the same rows whatever came before it. */
void sp_committer_begin_input(struct sp_committer *committer);
SP_MUST_CHECK struct sp_error *sp_commit_batch(struct sp_committer *committer,
                                               const struct sp_batch *batch);
void sp_committer_free(struct sp_committer *committer);
