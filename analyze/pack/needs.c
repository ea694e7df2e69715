#include "analyze/pack/needs.h"

#include "formats/base/range_map.h"
#include "formats/spool/binary_cache.h"

void sp_needs_free(struct sp_needs *needs)
{
    SP_MAP_FOR_EACH (entry, &needs->processes)
        sp_range_map_free(entry->pointer);
    sp_map_free(&needs->processes);
    sp_map_free(&needs->kernel_addresses);
    sp_vector_free(&needs->binaries);
    sp_interner_free(&needs->keys);
    sp_arena_free(&needs->arena);
}

static struct sp_error *mappings_of(struct sp_needs *needs, uint32_t pid,
                                    struct sp_range_map **mappings)
{
    if ((*mappings = sp_map_pointer(&needs->processes, pid)))
        return NULL;
    SP_TRY_ALLOC(*mappings = sp_arena_allocate(&needs->arena, sizeof **mappings));
    return sp_map_set_pointer(&needs->processes, pid, *mappings);
}

static struct sp_error *intern_binary(struct sp_needs *needs, const struct sp_map_record *mapping,
                                      struct sp_mapped_binary **binary)
{
    SP_AUTO_BUFFER struct sp_buffer key = {0};
    sp_buffer_printf(&key, "%s %u %s", sp_file_exact_key(&mapping->file).text, mapping->flags,
                     mapping->path);
    SP_TRY(sp_buffer_check(&key));
    uint32_t number;
    SP_TRY(sp_intern(&needs->keys, key.data, key.size, &number));
    if (number == needs->binaries.count) {
        struct sp_mapped_binary *new = sp_arena_allocate(&needs->arena, sizeof *new);
        SP_TRY_ALLOC(new);
        struct sp_bytes id = mapping->file.build_id;
        new->mapping = *mapping;
        SP_TRY_ALLOC(new->mapping.path = sp_arena_string(&needs->arena, mapping->path));
        if (id.size)
            SP_TRY_ALLOC(new->mapping.file.build_id.data =
                             sp_arena_copy(&needs->arena, id.data, id.size));
        SP_TRY(sp_vector_push(&needs->binaries, new));
    }
    *binary = needs->binaries.items[number];
    return NULL;
}

static struct sp_error *observe_map(struct sp_needs *needs, const struct sp_record *record)
{
    const struct sp_map_record *map = &record->map;
    struct sp_range_map *mappings;
    struct sp_mapped_binary *binary = NULL;
    SP_TRY(mappings_of(needs, record->pid, &mappings));
    SP_TRY(intern_binary(needs, map, &binary));
    return sp_range_map_put(mappings,
                            (struct sp_range){map->start, map->start + map->size, 0, binary});
}

static void observe_address(const struct sp_range_map *mappings, uint64_t address)
{
    const struct sp_range *range = sp_range_map_find(mappings, address);
    if (range)
        ((struct sp_mapped_binary *)range->value)->needed = true;
}

static void observe_words(const struct sp_needs *needs, const struct sp_range_map *mappings,
                          const void *words, size_t count)
{
    /* Above these widths, an aarch64 return address may carry a signature. */
    static const unsigned address_bits[] = {36, 39, 42, 47, 48, 52};
    for (size_t i = 0; i < count; i++) {
        uint64_t word;
        memcpy(&word, (const uint8_t *)words + i * sizeof word, sizeof word);
        if (!word)
            continue;
        observe_address(mappings, word);
        for (size_t j = 0; needs->arch == SP_ARCH_AARCH64 && j < SP_COUNT_OF(address_bits); j++)
            observe_address(mappings, word & ((UINT64_C(1) << address_bits[j]) - 1));
    }
}

static struct sp_error *observe_sample(struct sp_needs *needs, const struct sp_record *record)
{
    const struct sp_sample_record *sample = &record->sample;
    if (sample->flags & SP_SAMPLE_IN_KERNEL)
        SP_TRY_ALLOC(sp_map_insert(&needs->kernel_addresses, sample->ip));
    for (uint32_t i = 0; i < sample->kernel_chain_length; i++)
        SP_TRY_ALLOC(sp_map_insert(&needs->kernel_addresses, sample->kernel_chain[i] - (i > 0)));

    const struct sp_range_map *mappings = sp_map_pointer(&needs->processes, record->pid);
    if (!mappings)
        return NULL;
    observe_words(needs, mappings, &sample->ip, 1);
    for (unsigned i = 0; i < SP_MAX_REGISTERS; i++)
        observe_words(needs, mappings, &sample->registers[i], sample->register_mask >> i & 1);
    observe_words(needs, mappings, sample->user_chain, sample->user_chain_length);
    if (sample->stack.size < sizeof(uint64_t))
        return NULL;
    size_t skipped = -sample->registers[sp_arch_sp(needs->arch)] % sizeof(uint64_t);
    observe_words(needs, mappings, sample->stack.data + skipped,
                  (sample->stack.size - skipped) / sizeof(uint64_t));
    return NULL;
}

/* The new process starts with the mappings of `parent`, which may be NULL. */
static struct sp_error *start_process(struct sp_needs *needs, uint32_t pid,
                                      const struct sp_range_map *parent)
{
    struct sp_range_map *mappings;
    SP_TRY(mappings_of(needs, pid, &mappings));
    return sp_range_map_copy(mappings, parent ? parent : &(struct sp_range_map){0});
}

struct sp_error *sp_needs_observe(struct sp_needs *needs, const struct sp_record *record)
{
    switch (record->type) {
    case SP_RECORD_FORK:
        if (record->pid == record->task.parent_pid)
            return NULL;
        return start_process(needs, record->pid,
                             sp_map_pointer(&needs->processes, record->task.parent_pid));
    case SP_RECORD_EXEC:
    case SP_RECORD_LIVE_PROCESS:
        return start_process(needs, record->pid, NULL);
    case SP_RECORD_MAP:
        return observe_map(needs, record);
    case SP_RECORD_SAMPLE:
        return observe_sample(needs, record);
    default:
        return NULL;
    }
}
