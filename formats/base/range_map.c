#include "formats/base/range_map.h"

#include <string.h>

size_t sp_range_map_first_ending_after(const struct sp_range_map *map, uint64_t address)
{
    size_t low = 0, high = map->ranges.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (map->ranges.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct sp_error *sp_range_map_put(struct sp_range_map *map, struct sp_range range)
{
    if (range.start >= range.end)
        return NULL;
    SP_TRY(sp_vector_reserve(&map->ranges, 2));
    struct sp_range *ranges = map->ranges.items, pieces[3];
    size_t first = sp_range_map_first_ending_after(map, range.start), past = first, count = 0;
    while (past < map->ranges.count && ranges[past].start < range.end)
        past++;

    if (past > first && ranges[first].start < range.start) {
        pieces[count] = ranges[first];
        pieces[count++].end = range.start;
    }
    pieces[count++] = range;
    if (past > first && ranges[past - 1].end > range.end) {
        pieces[count] = ranges[past - 1];
        pieces[count].offset += range.end - pieces[count].start;
        pieces[count++].start = range.end;
    }
    memmove(ranges + first + count, ranges + past, (map->ranges.count - past) * sizeof *ranges);
    memcpy(ranges + first, pieces, count * sizeof *ranges);
    map->ranges.count += count - (past - first);
    return NULL;
}

const struct sp_range *sp_range_map_find(const struct sp_range_map *map, uint64_t address)
{
    size_t index = sp_range_map_first_ending_after(map, address);
    return index < map->ranges.count && map->ranges.items[index].start <= address
               ? &map->ranges.items[index]
               : NULL;
}

struct sp_error *sp_range_map_copy(struct sp_range_map *copy, const struct sp_range_map *map)
{
    SP_TRY(sp_vector_resize(&copy->ranges, map->ranges.count));
    if (map->ranges.count)
        memcpy(copy->ranges.items, map->ranges.items, map->ranges.count * sizeof(struct sp_range));
    return NULL;
}

void sp_range_map_free(struct sp_range_map *map)
{
    sp_vector_free(&map->ranges);
}
