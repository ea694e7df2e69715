/* Names the kernel addresses that samples hit, each function once a segment. /proc/kallsyms is slow
 * to read, so that happens on a worker's thread, and only once an address needs it. */
#pragma once

#include "formats/base/map.h"
#include "formats/kallsyms/kallsyms.h"
#include "recorder/capture/worker.h"

/* A zeroed one is ready for use. */
struct sp_kernel_names {
    struct sp_map seen;
    struct sp_naming_job *batch; /* of new addresses; NULL if there are none */
    uint32_t segment;
    /* The worker's own. */
    struct sp_kallsyms table;
    uint64_t read_at_ns;
    struct sp_map named; /* by start */
    uint32_t named_segment;
    bool noted_hidden;
};

SP_MUST_CHECK struct sp_error *sp_kernel_names_observe(struct sp_kernel_names *names,
                                                       const struct sp_sample_record *sample);
/* Hands the new addresses to the worker, which must be the same at each call. */
SP_MUST_CHECK struct sp_error *sp_kernel_names_post(struct sp_kernel_names *names,
                                                    struct sp_worker *worker);
/* After a last post. */
void sp_kernel_names_end_segment(struct sp_kernel_names *names);
/* Once the worker has stopped. */
void sp_kernel_names_free(struct sp_kernel_names *names);
