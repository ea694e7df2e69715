#include "formats/base/map.h"

#include "formats/base/pages.h"

static struct sp_map_entry *free_slot(const struct sp_map *map, uint64_t key)
{
    if (!key)
        return &map->entries[map->slots];
    size_t slot = sp_map_home(map, key);
    while (map->entries[slot].key)
        slot = (slot + 1) & (map->slots - 1);
    return &map->entries[slot];
}

static bool grow(struct sp_map *map)
{
    struct sp_map larger = *map;
    larger.slots = map->slots ? map->slots * 2 : 8;
    larger.entries = calloc(larger.slots + 1, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    sp_populate(larger.entries, larger.slots * sizeof *larger.entries);
    SP_MAP_FOR_EACH (entry, map)
        *free_slot(&larger, entry->key) = *entry;
    free(map->entries);
    *map = larger;
    return true;
}

struct sp_map_entry *sp_map_insert(struct sp_map *map, uint64_t key)
{
    struct sp_map_entry *entry = sp_map_find(map, key);
    if (entry)
        return entry;
    if (map->count * 8 >= map->slots * 5 && !grow(map))
        return NULL;
    entry = free_slot(map, key);
    *entry = (struct sp_map_entry){.key = key};
    map->has_zero |= !key;
    map->count++;
    return entry;
}

struct sp_error *sp_map_set(struct sp_map *map, uint64_t key, uint64_t value)
{
    struct sp_map_entry *entry = sp_map_insert(map, key);
    SP_TRY_ALLOC(entry);
    entry->value = value;
    return NULL;
}

struct sp_error *sp_map_set_pointer(struct sp_map *map, uint64_t key, void *pointer)
{
    return sp_map_set(map, key, (uintptr_t)pointer);
}

void sp_map_remove(struct sp_map *map, uint64_t key)
{
    const struct sp_map_entry *entry = sp_map_find(map, key);
    if (!entry)
        return;
    map->count--;
    if (!key) {
        map->has_zero = false;
        return;
    }
    /* Later entries of the run move back, so that no search stops early at the hole. */
    size_t mask = map->slots - 1, hole = (size_t)(entry - map->entries);
    for (size_t slot = (hole + 1) & mask; map->entries[slot].key; slot = (slot + 1) & mask) {
        size_t home = sp_map_home(map, map->entries[slot].key);
        if (((slot - home) & mask) >= ((slot - hole) & mask)) {
            map->entries[hole] = map->entries[slot];
            hole = slot;
        }
    }
    map->entries[hole].key = 0;
}

void sp_map_free(struct sp_map *map)
{
    free(map->entries);
    *map = (struct sp_map){0};
}

struct sp_map_entry *sp_map_next(const struct sp_map *map, struct sp_map_entry *entry)
{
    size_t slot = entry ? (size_t)(entry - map->entries) + 1 : 0;
    while (slot < map->slots && !map->entries[slot].key)
        slot++;
    return slot < map->slots || (slot == map->slots && map->has_zero) ? &map->entries[slot] : NULL;
}
