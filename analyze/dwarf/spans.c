#include "analyze/dwarf/spans.h"

#include <stdbool.h>
#include <string.h>

enum {
    FEWEST_FOR_RADIX = 48,
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
};

static void insertion_sort(struct sp_span *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct sp_span item = items[i];
        size_t place = i;
        for (; place && items[place - 1].start > item.start; place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
}

static void sort_by_digit(const struct sp_span *from, struct sp_span *to, size_t count,
                          unsigned shift)
{
    size_t places[DIGITS] = {0}, total = 0;
    for (size_t i = 0; i < count; i++)
        places[from[i].start >> shift & (DIGITS - 1)]++;
    for (size_t digit = 0; digit < DIGITS; digit++) {
        total += places[digit];
        places[digit] = total - places[digit];
    }
    for (size_t i = 0; i < count; i++)
        to[places[from[i].start >> shift & (DIGITS - 1)]++] = from[i];
}

static struct sp_error *radix_sort(sp_spans *spans)
{
    uint64_t varying = 0;
    bool sorted = true;
    for (size_t i = 1; i < spans->count; i++) {
        varying |= spans->items[i].start ^ spans->items[0].start;
        sorted &= spans->items[i - 1].start <= spans->items[i].start;
    }
    if (sorted)
        return NULL;
    SP_AUTO_FREE struct sp_span *spare = malloc(spans->count * sizeof *spare);
    SP_TRY_ALLOC(spare);
    spans->capacity = spans->count;
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        if (!(varying >> shift & (DIGITS - 1)))
            continue;
        struct sp_span *from = spans->items;
        sort_by_digit(from, spare, spans->count, shift);
        spans->items = spare;
        spare = from;
    }
    return NULL;
}

struct sp_error *sp_spans_sort(sp_spans *spans)
{
    if (spans->count < FEWEST_FOR_RADIX)
        insertion_sort(spans->items, spans->count);
    else
        SP_TRY(radix_sort(spans));
    uint64_t reach = 0;
    SP_FOR_EACH (span, spans)
        span->reach = reach = SP_MAX(reach, span->end);
    return NULL;
}

size_t sp_spans_count_up_to(const sp_spans *spans, uint64_t address)
{
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (spans->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* `order` is the sign with which a value beats another; with 0, none does. */
static const struct sp_span *best_holder(const sp_spans *spans, uint64_t address, int order)
{
    const struct sp_span *best = NULL;
    for (size_t i = sp_spans_count_up_to(spans, address); i-- && spans->items[i].reach > address;) {
        const struct sp_span *span = &spans->items[i];
        if (span->end > address && (!best || SP_COMPARE(span->value, best->value) == order))
            best = span;
        if (best && !order)
            break;
    }
    return best;
}

const struct sp_span *sp_spans_nearest(const sp_spans *spans, uint64_t address)
{
    return best_holder(spans, address, 0);
}

const struct sp_span *sp_spans_lowest(const sp_spans *spans, uint64_t address)
{
    return best_holder(spans, address, -1);
}

const struct sp_span *sp_spans_highest(const sp_spans *spans, uint64_t address)
{
    return best_holder(spans, address, 1);
}

void sp_spans_narrow_to_gap(const sp_spans *spans, uint64_t address, struct sp_span *gap)
{
    size_t count = sp_spans_count_up_to(spans, address);
    if (count)
        gap->start = SP_MAX(gap->start, spans->items[count - 1].reach);
    if (count < spans->count)
        gap->end = SP_MIN(gap->end, spans->items[count].start);
}
