/* A hash table from 64-bit keys to 64-bit values or pointers. A zeroed one is empty. Its order
 * depends only on what was done to it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "formats/base/error.h"

struct sp_map_entry {
    uint64_t key;
    union {
        uint64_t value;
        void *pointer;
    };
};

struct sp_map {
    struct sp_map_entry *entries; /* key 0 marks a free slot, so that key has the last slot */
    size_t count, slots;
    bool has_zero;
};

static inline size_t sp_map_home(const struct sp_map *map, uint64_t key)
{
    key *= 0x9e3779b97f4a7c15;
    return (key ^ key >> 32) & (map->slots - 1);
}

/* The entry, or NULL. An entry moves at the next insertion or removal. */
static inline struct sp_map_entry *sp_map_find(const struct sp_map *map, uint64_t key)
{
    if (SP_UNLIKELY(!key || !map->slots))
        return map->has_zero ? &map->entries[map->slots] : NULL;
    for (size_t slot = sp_map_home(map, key);; slot = (slot + 1) & (map->slots - 1)) {
        if (map->entries[slot].key == key)
            return &map->entries[slot];
        if (!map->entries[slot].key)
            return NULL;
    }
}

static inline void *sp_map_pointer(const struct sp_map *map, uint64_t key)
{
    const struct sp_map_entry *entry = sp_map_find(map, key);
    return entry ? entry->pointer : NULL;
}

/* The entry, added with the value 0 if it is new. NULL without memory. */
SP_MUST_CHECK struct sp_map_entry *sp_map_insert(struct sp_map *map, uint64_t key);
SP_MUST_CHECK struct sp_error *sp_map_set(struct sp_map *map, uint64_t key, uint64_t value);
SP_MUST_CHECK struct sp_error *sp_map_set_pointer(struct sp_map *map, uint64_t key, void *pointer);
void sp_map_remove(struct sp_map *map, uint64_t key);
void sp_map_free(struct sp_map *map);
#define SP_AUTO_MAP __attribute__((cleanup(sp_map_free)))

/* The entry after `entry`, or the first for NULL. The map must not change meanwhile. */
struct sp_map_entry *sp_map_next(const struct sp_map *map, struct sp_map_entry *entry);
#define SP_MAP_FOR_EACH(entry, map)                                                                \
    for (struct sp_map_entry * (entry) = NULL; ((entry) = sp_map_next(map, entry));)
