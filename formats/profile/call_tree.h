/* The call tree of a profile's samples, for `tree` and the SVG flame graph.
 *
 * The tree is never built, because a recursion that varies gives it a node for nearly every frame
 * of every sample. A node is a range of the distinct stacks instead, and a walk finds its children
 * by splitting that range by the next frame. So memory follows the number of stacks, and a branch
 * that is left out costs nothing. */
#pragma once

#include "formats/profile/totals.h"

struct sp_call_tree_options {
    bool inverted;     /* start at the leaves */
    size_t most_depth; /* 0 for no limit */

    /* Tell a function's frames apart by their kind and by whether they are inlined, and hang each
     * stack that did not reach its root from a node for the missing callers. Not with `inverted`.
     */
    bool for_flame_graph;
};

struct sp_call_node {
    const struct sp_profile_frame *frame; /* one of its frames; NULL for missing callers */
    enum sp_profile_unwind unwind;        /* why the callers are missing */
    uint32_t depth;                       /* 0 for the outermost */
    struct sp_total cost;
    int64_t unsampled_rows; /* the part of `cost.total_samples` that is counted time */
    int64_t cut;            /* the part of `cost.total` whose stacks lack this frame's callers */
    int64_t offset;         /* the weight to its left, in a flame graph */
    bool is_first, is_last; /* among its siblings that are visited */
};

struct sp_call_tree;

/* The profile has its stacks loaded, and its selected events share a unit. */
SP_MUST_CHECK struct sp_error *sp_call_tree_create(const struct sp_profile *profile,
                                                   struct sp_call_tree_options options,
                                                   struct sp_call_tree **tree);
void sp_call_tree_destroy(struct sp_call_tree *tree);
SP_DEFINE_AUTO(struct sp_call_tree, sp_call_tree_destroy)

/* The total of all samples. It has no frame, and no walk visits it. */
const struct sp_call_node *sp_call_tree_root(const struct sp_call_tree *tree);

/* An error ends the walk, and is its result. */
typedef struct sp_error *sp_call_visitor(void *context, const struct sp_call_node *node);

/* Visits the nodes whose total is at least `least_weight`: each before its children, and siblings
 * by falling total, then by name. It may be called again. */
SP_MUST_CHECK struct sp_error *sp_call_tree_walk(struct sp_call_tree *tree, double least_weight,
                                                 sp_call_visitor *visit, void *context);

/* Whether the last walk left out a node, for its weight or its depth. */
bool sp_call_tree_was_pruned(const struct sp_call_tree *tree);
