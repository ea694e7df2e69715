/* Address ranges that may nest and overlap: add them all, sort once, then look up. */
#pragma once

#include <stdint.h>

#include "formats/base/vector.h"

struct sp_span {
    uint64_t start, end;
    uint64_t value;
    uint64_t reach; /* the highest end up to here, which is where a search backwards can stop */
};

typedef SP_VECTOR(struct sp_span) sp_spans;

SP_MUST_CHECK static inline struct sp_error *sp_spans_add(sp_spans *spans, uint64_t start,
                                                          uint64_t end, uint64_t value)
{
    return sp_vector_push(spans, (struct sp_span){.start = start, .end = end, .value = value});
}

/* By start, and otherwise in the order of adding. */
SP_MUST_CHECK struct sp_error *sp_spans_sort(sp_spans *spans);

/* How many start at or before the address. */
size_t sp_spans_count_up_to(const sp_spans *spans, uint64_t address);

/* Of the spans that hold the address: the one that starts last, the one with the lowest value, and
 * the one with the highest. NULL if there is none. */
const struct sp_span *sp_spans_nearest(const sp_spans *spans, uint64_t address);
const struct sp_span *sp_spans_lowest(const sp_spans *spans, uint64_t address);
const struct sp_span *sp_spans_highest(const sp_spans *spans, uint64_t address);

/* Shrinks `gap` to the stretch around an address that no span reaches into or starts in. No span
 * may hold the address. */
void sp_spans_narrow_to_gap(const sp_spans *spans, uint64_t address, struct sp_span *gap);
