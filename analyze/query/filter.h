/* Which samples and frames to show. docs/filters.md gives the rules. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "formats/base/vector.h"

enum sp_heap_view {
    SP_HEAP_VIEW_UNSET,
    SP_HEAP_VIEW_ALLOCATED,
    SP_HEAP_VIEW_PEAK,
    SP_HEAP_VIEW_LEAKED,
};

/* Any one of its words may match. */
struct sp_filter_words {
    SP_VECTOR(const char *) words;
};

struct sp_filter_numbers {
    SP_VECTOR(int64_t) numbers;
};

/* Zeroed, it passes everything. The text belongs to the caller, and outlives any selection. */
struct sp_filter {
    struct sp_filter_words runs; /* each "all", "last", ids joined by commas, or KEY=VALUE */
    const char *event;
    struct sp_filter_numbers pids, tids;
    struct sp_filter_words processes, threads, regions, hidden_modules; /* names or globs */
    struct sp_filter_words focus;      /* extended regular expressions */
    struct sp_filter_words conditions; /* SQL over `samples`; all must hold */
    bool has_from, has_to;
    int64_t from_ns, to_ns;
    enum sp_heap_view heap_view;
    bool no_inlines;
};

void sp_filter_free(struct sp_filter *filter);
#define SP_AUTO_FILTER __attribute__((cleanup(sp_filter_free)))
