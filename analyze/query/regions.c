/* Loads the marked regions, and finds those within --region. */
#include "analyze/query/row.h"

static struct sp_error *read_region(struct sp_row *row, struct sp_profile *profile)
{
    struct sp_profile_region region = {.id = sp_row_id(row, profile->regions.count)};
    region.parent_id = sp_row_reference(row, profile->regions.count);
    region.run_id = sp_row_id(row, profile->runs.count);
    region.thread_id = sp_row_id(row, profile->threads.count);
    region.depth = sp_row_reference(row, UINT32_MAX);
    region.name = sp_row_text(row);
    region.path = sp_row_text(row);
    region.start_ns = sp_row_integer(row, 0);
    region.end_ns = sp_row_integer(row, profile->threads.items[region.thread_id].end_ns);
    profile->regions.items[region.id] = region;
    return NULL;
}

/* Climbs to a region that is settled or matches, then settles the regions on the way. */
static void settle(struct sp_selection *selection, bool *settled, uint32_t first)
{
    const struct sp_profile_region *regions = selection->profile.regions.items;
    const struct sp_filter_words *names = &selection->filter->regions;
    bool *within = selection->regions_within.items;
    uint32_t top = first;
    for (; top && !settled[top]; top = regions[top].parent_id) {
        settled[top] = true;
        within[top] = sp_filter_words_match(names, regions[top].name) ||
                      sp_filter_words_match(names, regions[top].path);
        if (within[top])
            break;
    }
    for (uint32_t id = first; within[top] && id != top; id = regions[id].parent_id)
        within[id] = true;
}

static struct sp_error *match_regions(struct sp_selection *selection)
{
    size_t count = selection->profile.regions.count;
    SP_TRY(sp_vector_resize(&selection->regions_within, count));
    SP_AUTO_FREE bool *settled = calloc(count, sizeof *settled);
    SP_TRY_ALLOC(settled);
    for (uint32_t id = 1; id < count; id++)
        settle(selection, settled, id);
    return NULL;
}

bool sp_any_region_selected(const struct sp_selection *selection)
{
    SP_FOR_EACH (region, &selection->profile.regions) {
        if (region->id && region->selected)
            return true;
    }
    return false;
}

struct sp_error *sp_selection_load_regions(struct sp_selection *selection)
{
    struct sp_profile *profile = &selection->profile;
    if (selection->has_regions)
        return NULL;
    SP_TRY(sp_read_table(selection, &profile->regions, "_regions",
                         "SELECT region_id, parent_region_id, run_id, thread_id, depth, name, "
                         "path, start_ns, end_ns FROM _regions",
                         read_region));
    if (selection->filter->regions.words.count)
        SP_TRY(match_regions(selection));
    SP_FOR_EACH (region, &profile->regions) {
        region->selected =
            profile->threads.items[region->thread_id].selected &&
            region->start_ns < selection->to_ns &&
            (region->end_ns > selection->from_ns || region->start_ns >= selection->from_ns) &&
            (!selection->regions_within.count || selection->regions_within.items[region->id]);
    }
    selection->has_regions = true;
    return NULL;
}
