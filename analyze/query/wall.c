#include "analyze/query/wall.h"

#include <string.h>

static bool is_part_of_wall(const struct sp_profile_event *event)
{
    return event->unit == SP_PROFILE_NANOSECONDS &&
           (event->is_wait || strcmp(event->name, "cpu") == 0);
}

struct sp_error *sp_add_wall_events(struct sp_profile *profile)
{
    SP_AUTO_FREE uint32_t *wall_ids = calloc(profile->runs.count, sizeof *wall_ids);
    SP_TRY_ALLOC(wall_ids);
    size_t stored_count = profile->events.count;
    for (size_t id = 1; id < stored_count; id++) {
        const struct sp_profile_event *part = &profile->events.items[id];
        /* Without waits, CPU time alone would pass for the whole. */
        if (!part->is_wait || wall_ids[part->run_id])
            continue;
        struct sp_profile_event wall = {.id = (uint32_t)profile->events.count,
                                        .run_id = part->run_id,
                                        .is_wait = true,
                                        .is_wall = true,
                                        .unit = SP_PROFILE_NANOSECONDS,
                                        .name = "wall",
                                        .unit_name = "nanoseconds"};
        wall_ids[wall.run_id] = wall.id;
        SP_TRY(sp_vector_push(&profile->events, wall));
    }
    for (size_t id = 1; id < stored_count; id++) {
        struct sp_profile_event *part = &profile->events.items[id];
        if (!is_part_of_wall(part) || !wall_ids[part->run_id])
            continue;
        part->whole_id = wall_ids[part->run_id];
        sp_add_figures(&profile->events.items[part->whole_id].recorded, &part->recorded);
    }
    return NULL;
}
