/* Address ranges, where a new one replaces whatever it overlaps, as mappings do. A zeroed map is
 * empty. The values belong to the caller. */
#pragma once

#include <stdint.h>

#include "formats/base/vector.h"

struct sp_range {
    uint64_t start, end;
    uint64_t offset; /* of `start` in the file; it follows when the front is cut off */
    void *value;
};

struct sp_range_map {
    SP_VECTOR(struct sp_range) ranges; /* sorted and disjoint */
};

/* An empty range changes nothing. */
SP_MUST_CHECK struct sp_error *sp_range_map_put(struct sp_range_map *map, struct sp_range range);
const struct sp_range *sp_range_map_find(const struct sp_range_map *map, uint64_t address);
/* An index into `ranges`; their count if none ends after the address. */
size_t sp_range_map_first_ending_after(const struct sp_range_map *map, uint64_t address);
/* Replaces what `copy` holds. */
SP_MUST_CHECK struct sp_error *sp_range_map_copy(struct sp_range_map *copy,
                                                 const struct sp_range_map *map);
void sp_range_map_free(struct sp_range_map *map);
