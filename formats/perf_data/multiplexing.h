/* With more hardware events than counters, the kernel lets them take turns, and each one's samples
 * miss a part of the time. A file tells how much if it holds counts with their enabled and running
 * times: in samples (-e EVENT:S --running-time), or for tasks that exit (--stat). */
#pragma once

#include "formats/perf_data/file.h"

struct sp_perf_multiplexing {
    /* By `layout.event`: the time enabled over the time running. 1 if the event had a counter
     * throughout, and 0 if the file does not tell. */
    double scales[SP_MAX_EVENTS];
};

/* Whether the event needs one of the processor's few counters. */
bool sp_perf_needs_counter(const struct perf_event_attr *attr);

/* Reads through the whole file, but only if its events have such times. */
SP_MUST_CHECK struct sp_error *sp_perf_measure_multiplexing(const struct sp_perf_file *file,
                                                            struct sp_perf_multiplexing *found);
