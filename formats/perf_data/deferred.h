/* Deferred user call chains. The kernel may leave the walk of the user's stack until the thread
 * returns from the kernel. The sample then has a cookie, and a later record has the chain. That can
 * be any time later, so the first such sample has the whole file searched for the chains. */
#pragma once

#include "formats/perf_data/file.h"

/* Zeroed, it is empty. */
struct sp_perf_deferred_chains {
    const struct sp_perf_file *file; /* NULL until it has been searched */
    struct sp_map by_cookie;         /* the values number `chains` */
    struct sp_interner chains;
    uint64_t bytes;
};

void sp_perf_deferred_chains_free(struct sp_perf_deferred_chains *deferred);

/* Gives a sample the user chain that it has a cookie for, if the file has that. The chain lasts as
 * long as `deferred`, and may not be aligned. */
SP_MUST_CHECK struct sp_error *sp_perf_join_deferred_chain(struct sp_perf_deferred_chains *deferred,
                                                           const struct sp_perf_file *file,
                                                           const struct sp_perf_layout *layout,
                                                           struct sp_bytes bytes,
                                                           struct sp_record *sample);
