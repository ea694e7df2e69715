#include "formats/perf_data/pages.h"

#include <sys/mman.h>

enum {
    SPAN_BITS = 21, /* a huge page, which is cheapest to map and to drop whole */
    /* What waits beyond these is mapped a second time. */
    MOST_RESIDENT_SPANS = 4,
};

struct sp_perf_span {
    uint32_t holders;
    bool resident;
};

static size_t span_of(const struct sp_perf_pages *pages, const uint8_t *address)
{
    return ((uintptr_t)address >> SPAN_BITS) - pages->first_span;
}

struct sp_error *sp_perf_pages_start(struct sp_perf_pages *pages, struct sp_bytes data)
{
    *pages = (struct sp_perf_pages){.data = data, .first_span = (uintptr_t)data.data >> SPAN_BITS};
    SP_TRY_ALLOC(pages->spans =
                     calloc(span_of(pages, data.data + data.size) + 1, sizeof *pages->spans));
    return NULL;
}

void sp_perf_pages_free(struct sp_perf_pages *pages)
{
    free(SP_TAKE(pages->spans));
}

static void drop(const struct sp_perf_pages *pages, size_t span)
{
    uintptr_t first_page = (uintptr_t)pages->data.data & -(uintptr_t)getpagesize();
    uintptr_t start = SP_MAX((pages->first_span + span) << SPAN_BITS, first_page);
    uintptr_t end = (pages->first_span + span + 1) << SPAN_BITS;
    /* If it fails, the pages only stay. */
    madvise((void *)start, end - start, MADV_DONTNEED);
}

void sp_perf_pages_hold(struct sp_perf_pages *pages, const uint8_t *record)
{
    size_t reached = span_of(pages, record);
    for (; pages->reading < reached; pages->reading++) {
        struct sp_perf_span *span = &pages->spans[pages->reading];
        span->resident = span->holders && pages->resident_count < MOST_RESIDENT_SPANS;
        if (span->resident)
            pages->resident_count++;
        else
            drop(pages, pages->reading);
    }
    pages->spans[reached].holders++;
}

void sp_perf_pages_release(struct sp_perf_pages *pages, const uint8_t *record)
{
    size_t number = span_of(pages, record);
    struct sp_perf_span *span = &pages->spans[number];
    if (--span->holders || number == pages->reading)
        return;
    pages->resident_count -= span->resident;
    span->resident = false;
    drop(pages, number);
    /* This span's last record may have brought the next span's first pages back. */
    if (number + 1 < pages->reading && !span[1].holders)
        drop(pages, number + 1);
}
