/* Stacks as paths from the root, sorted so that those which start alike are neighbours. Each path
 * then adds to the call tree only what it does not share with the one before, so a format can write
 * the tree in depth-first order without holding it. Deep recursion makes that tree tens of millions
 * of nodes. */
#pragma once

#include "formats/profile/profile.h"

/* A path is a list of labels: the root's if it has one, then one for each frame. */
struct sp_path {
    struct sp_profile_stack stack;
    const uint32_t *labels; /* by frame id; if NULL, a frame's label is its id */
    bool has_root;
    uint32_t root_label;
    uint32_t number; /* the caller's own */
    uint32_t shared; /* after sorting: how many labels it has in common with the path before */
};

static inline uint32_t sp_path_length(const struct sp_path *path)
{
    if (path->has_root)
        return path->stack.depth + 1;
    return path->stack.depth;
}

/* Level 0 is the outermost. */
static inline uint32_t sp_path_label(const struct sp_path *path, uint32_t level)
{
    if (path->has_root && level == 0)
        return path->root_label;
    uint32_t frame_id = path->stack.frame_ids[sp_path_length(path) - 1 - level];
    if (!path->labels)
        return frame_id;
    return path->labels[frame_id];
}

/* Sorts like a dictionary, and sets `shared`. A path that shares its whole length equals the one
 * before. */
void sp_sort_paths(struct sp_path *paths, size_t count);
