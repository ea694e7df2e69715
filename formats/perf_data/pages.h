/* Keeps little of a large mapped file resident: mapped pages count as the process's memory. Pages
 * that are dropped stay in the page cache, and come back if they are touched. */
#pragma once

#include "formats/base/buffer.h"

struct sp_perf_pages {
    struct sp_bytes data;
    uintptr_t first_span; /* the file is handled in aligned spans of addresses */
    struct sp_perf_span *spans;
    size_t reading;        /* the span that the reader has reached */
    size_t resident_count; /* of the spans behind it */
};

SP_MUST_CHECK struct sp_error *sp_perf_pages_start(struct sp_perf_pages *pages,
                                                   struct sp_bytes data);
void sp_perf_pages_free(struct sp_perf_pages *pages);

/* The reader, which only goes forward, has found a record that starts here. */
void sp_perf_pages_hold(struct sp_perf_pages *pages, const uint8_t *record);
void sp_perf_pages_release(struct sp_perf_pages *pages, const uint8_t *record);
