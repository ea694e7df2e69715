/* Opens the two profiles of a diff. */
#pragma once

#include "analyze/cli/profile_options.h"
#include "analyze/diff/comparison.h"

struct sp_diff_side {
    SP_VECTOR(const char *) paths;
    struct sp_filter_words runs; /* if any, they replace the filter's */

    struct sp_buffer name;
    struct sp_database *database; /* NULL for AFTER if both sides are one file */
    struct sp_filter filter;      /* borrows its lists */
    struct sp_selection *selection;
    struct sp_error *nothing; /* why no sample is left, if none is */
    struct sp_profile emptied;
};

/* Set each side's `paths` and `runs`, and zero the rest. A side where --focus or --heap-view leaves
 * nothing costs 0. For any other filter that is an error, as it is for --focus on both sides. */
SP_MUST_CHECK struct sp_error *sp_open_diff_sides(const struct sp_profile_options *options,
                                                  struct sp_diff_side sides[SP_SIDES],
                                                  struct sp_side opened[SP_SIDES]);
void sp_close_diff_sides(struct sp_diff_side sides[SP_SIDES]);
