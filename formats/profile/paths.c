#include "formats/profile/paths.h"

static uint32_t count_shared(const struct sp_path *a, const struct sp_path *b)
{
    uint32_t most = SP_MIN(sp_path_length(a), sp_path_length(b));
    uint32_t level = 0;
    while (level < most && sp_path_label(a, level) == sp_path_label(b, level))
        level++;
    return level;
}

static int compare_paths(const void *first, const void *second)
{
    const struct sp_path *a = first, *b = second;
    uint32_t level = count_shared(a, b);
    if (level < sp_path_length(a) && level < sp_path_length(b))
        return SP_COMPARE(sp_path_label(a, level), sp_path_label(b, level));
    if (sp_path_length(a) != sp_path_length(b))
        return SP_COMPARE(sp_path_length(a), sp_path_length(b));
    return SP_COMPARE(a->number, b->number);
}

void sp_sort_paths(struct sp_path *paths, size_t count)
{
    if (!count)
        return;
    qsort(paths, count, sizeof *paths, compare_paths);
    paths[0].shared = 0;
    for (size_t i = 1; i < count; i++)
        paths[i].shared = count_shared(&paths[i - 1], &paths[i]);
}
