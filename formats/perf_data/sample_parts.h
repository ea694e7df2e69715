/* The parts of a sample that only perf.data has a use for, as they lie in the record. */
#pragma once

#include "formats/perf_event/parser.h"

/* Each is empty if the sample lacks it. */
struct sp_perf_sample_parts {
    struct sp_bytes chain; /* with its context markers */
    struct sp_bytes raw;
};

struct sp_perf_sample_parts sp_perf_sample_parts_of(const struct sp_perf_layout *layout,
                                                    struct sp_bytes record);

/* Takes a count and that many addresses. */
struct sp_bytes sp_perf_take_addresses(struct sp_cursor *cursor);

/* A chain of user addresses, without the marker before them, and cut to SP_MAX_CHAIN_LENGTH. */
struct sp_bytes sp_perf_user_addresses(struct sp_bytes chain);
