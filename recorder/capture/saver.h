/* The copying of one binary, on a worker's thread. A failure becomes a note. */
#pragma once

#include "recorder/capture/embed.h"
#include "recorder/capture/worker.h"

enum sp_save_to {
    SP_TO_CACHE,
    SP_TO_SPOOL,
    SP_TO_SPOOL_WITH_DEBUG_FILES,
};

struct sp_saver {
    struct sp_worker worker;
    uint64_t cache_limit;
    uint32_t segment; /* the caller counts it up */
    /* The worker's own. */
    struct sp_embedder embedder;
    uint32_t embedder_segment;
};

/* The descriptor and the rest stay the caller's. */
SP_MUST_CHECK struct sp_error *sp_saver_post(struct sp_saver *saver, enum sp_save_to to, int fd,
                                             const char *path,
                                             const struct sp_file_identity *identity);
/* Once the outbox is closed. */
void sp_saver_free(struct sp_saver *saver);
