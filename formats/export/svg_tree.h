/* The boxes of the SVG flame graph. */
#pragma once

#include "formats/profile/profile.h"

struct sp_svg_box {
    const char *name;
    uint32_t function_id; /* 0 for the root, and for missing callers */
    uint32_t style;       /* see flame.h */
    uint32_t depth, parent;
    int64_t weight, samples;
    int64_t offset;          /* the weight to its left */
    int64_t children_weight; /* of those that are kept */
};

struct sp_svg_tree {
    SP_VECTOR(struct sp_svg_box) boxes; /* the root is first, and a parent before its children */
};

/* Fills an empty tree, with the heaviest sibling leftmost. A box lighter than `least_share` of the
 * root gets the offset SP_UNKNOWN, and is not to be drawn. */
SP_MUST_CHECK struct sp_error *sp_svg_tree_build(const struct sp_profile *profile,
                                                 double least_share, struct sp_svg_tree *tree);
