/* Which samples and frames to show, as the options said it. A filter is plain data that knows no
 * profile, so one serves both sides of a comparison. docs/filters.md gives the rules. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analyze/query/moment.h"
#include "formats/base/buffer.h"
#include "formats/base/vector.h"

enum sp_heap_view {
    SP_HEAP_VIEW_UNSET,
    SP_HEAP_VIEW_ALLOCATED,
    SP_HEAP_VIEW_PEAK,
    SP_HEAP_VIEW_LEAKED,
};

extern const char *const sp_heap_view_names[SP_HEAP_VIEW_LEAKED + 1];

/* Any one of its words may match. */
struct sp_filter_words {
    SP_VECTOR(const char *) words;
};

struct sp_filter_numbers {
    SP_VECTOR(int64_t) numbers;
};

/* Which frames to remove from the stacks (hiding.h). It drops no sample. */
struct sp_frame_filter {
    struct sp_filter_words hidden_modules;   /* names or globs */
    struct sp_filter_words hidden_functions; /* extended regular expressions */
    bool mine;
    struct sp_filter_words own_directories; /* of --mine; none to go by well-known places */
    bool no_inlines, fold_recursion;
};

/* Zeroed, it passes everything. The text belongs to the caller, and outlives any selection. */
struct sp_filter {
    struct sp_filter_words runs; /* each "all", "last", ids joined by commas, or KEY=VALUE */
    const char *event;
    struct sp_filter_numbers pids, tids;
    struct sp_filter_words processes, threads, regions; /* names or globs */
    struct sp_filter_words focus, ignored;              /* extended regular expressions */
    struct sp_filter_words conditions;                  /* SQL over `samples`; all must hold */
    struct sp_moment from, to;
    enum sp_heap_view heap_view;
    struct sp_frame_filter frames;
    bool regions_suffice; /* a region that passes is a match, though no sample may be */
    bool may_be_empty;    /* it is no error if no sample passes */
};

bool sp_filter_chooses_threads(const struct sp_filter *filter);
/* Whether it can drop some of an event's samples and keep others. */
bool sp_filter_drops_samples(const struct sp_filter *filter);

/* Equal, if \xNN stands for its byte: a name may be typed as it is, or as reports show it. */
bool sp_is_same_name(const char *typed, const char *name);

/* Whether `name` equals one of the patterns, or matches it as a glob. NULL matches none. */
bool sp_filter_words_match(const struct sp_filter_words *patterns, const char *name);

/* Append options as they would be typed: one list's, --from and --to, or all but --run and --event.
 */
void sp_describe_words(struct sp_buffer *text, const char *option,
                       const struct sp_filter_words *words);
void sp_describe_window(const struct sp_filter *filter, struct sp_buffer *text);
void sp_filter_describe(const struct sp_filter *filter, struct sp_buffer *text);

void sp_filter_free(struct sp_filter *filter);
#define SP_AUTO_FILTER __attribute__((cleanup(sp_filter_free)))
