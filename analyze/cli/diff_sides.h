/* Opens the two profiles of a diff. */
#pragma once

#include "analyze/cli/profile_options.h"
#include "analyze/diff/comparison.h"

struct sp_diff_side {
    SP_VECTOR(const char *) paths;
    struct sp_filter_words runs; /* if any, they replace the filter's */
    struct sp_moment from, to;   /* the same, if set */

    struct sp_buffer name;
    struct sp_database *database; /* NULL for AFTER if both sides are one file */
    struct sp_filter filter;      /* borrows its lists */
    struct sp_selection *selection;
    struct sp_error *nothing; /* why no sample is left, if none is */
    struct sp_profile emptied;
};

static inline bool sp_has_own_window(const struct sp_diff_side *side)
{
    return side->from.kind || side->to.kind;
}

/* Set each side's first four fields, and zero the rest. A side where --focus, --heap-view or a
 * window of its own leaves nothing costs 0. For any other filter that is an error, as it is if both
 * sides are empty. */
SP_MUST_CHECK struct sp_error *sp_open_diff_sides(const struct sp_profile_options *options,
                                                  struct sp_diff_side sides[SP_SIDES],
                                                  struct sp_side opened[SP_SIDES]);
void sp_close_diff_sides(struct sp_diff_side sides[SP_SIDES]);
