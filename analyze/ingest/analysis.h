/* What all runs of one analysis share. */
#pragma once

#include "analyze/ingest/ingest.h"
#include "analyze/ingest/locator.h"
#include "analyze/ingest/tally.h"

struct sp_analysis {
    struct sp_store *store;
    struct sp_catalog catalog;
    struct sp_attachments *attachments;
    struct sp_binaries binaries;
    struct sp_task_context task_context;
    struct sp_locator locator;
    struct sp_tallies tallies;
    int64_t last_run_id, last_sample_id, last_region_id;
    bool threaded;

    struct sp_progress *progress;
    uint64_t bytes_done, bytes_total;

    struct sp_sites sites;
    struct sp_walk walk;
};
