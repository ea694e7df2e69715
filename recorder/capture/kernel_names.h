/* Names the kernel addresses that samples hit, each function once a segment. A name is passed on
 * before the first sample that needs it, except while the table of symbols is being read. That is
 * slow, so it happens on a worker's thread, and only once an address needs it. */
#pragma once

#include <stdatomic.h>

#include "formats/base/map.h"
#include "formats/kallsyms/kallsyms.h"
#include "recorder/capture/capture.h"
#include "recorder/capture/worker.h"

struct sp_kernel_namer {
    const struct sp_capture_options *options;
    struct sp_worker *worker;
    struct sp_sink *sink;

    /* Of this segment. */
    struct sp_map seen;          /* by address */
    struct sp_map named;         /* by the function's start */
    SP_VECTOR(uint64_t) waiting; /* addresses that came while the table was being read */
    bool noted_hidden;

    struct sp_job job;
    atomic_bool is_reading; /* the fields below are then the worker's */
    struct sp_kallsyms table;
    bool has_tried_cache;
    uint64_t read_at_ns; /* the last reading of /proc/kallsyms; 0 for none */
};

/* The pointers must outlive it. */
void sp_kernel_namer_init(struct sp_kernel_namer *namer, const struct sp_capture_options *options,
                          struct sp_worker *worker, struct sp_sink *sink);
/* Once the worker has stopped. */
void sp_kernel_namer_free(struct sp_kernel_namer *namer);

SP_MUST_CHECK struct sp_error *sp_kernel_namer_observe(struct sp_kernel_namer *namer,
                                                       const struct sp_sample_record *sample);

/* Names the addresses that wait, if the table has been read. */
SP_MUST_CHECK struct sp_error *sp_kernel_namer_poll(struct sp_kernel_namer *namer);
bool sp_kernel_namer_is_waiting(const struct sp_kernel_namer *namer);

/* Once no address waits. */
void sp_kernel_namer_end_segment(struct sp_kernel_namer *namer);
