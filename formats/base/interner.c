#include "formats/base/interner.h"

#include "formats/base/pages.h"

static uint64_t fold_product(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t sp_hash(const void *data, size_t size)
{
    const uint64_t odd_a = 0x9e3779b97f4a7c15, odd_b = 0xd6e8feb86659fd93;
    const uint8_t *bytes = data;
    uint64_t hash = size, words[2];
    for (; size >= sizeof words; size -= sizeof words, bytes += sizeof words) {
        memcpy(words, bytes, sizeof words);
        hash = fold_product(words[0] ^ odd_a, words[1] ^ odd_b ^ hash);
    }
    words[0] = words[1] = 0;
    if (size)
        memcpy(words, bytes, size);
    return fold_product(fold_product(words[0] ^ odd_a, words[1] ^ odd_b ^ hash), odd_a);
}

/* The slot that holds the key, or the free one where it belongs. */
static uint64_t *slot_of(const struct sp_interner *interner, const void *data, size_t size,
                         uint32_t hash)
{
    size_t mask = interner->slot_count - 1;
    for (size_t index = hash & mask;; index = (index + 1) & mask) {
        uint64_t *slot = &interner->slots[index];
        if (!*slot)
            return slot;
        if (*slot >> 32 != hash)
            continue;
        const struct sp_bytes *key = &interner->keys.items[(uint32_t)*slot - 1];
        if (key->size == size && (!size || memcmp(key->data, data, size) == 0))
            return slot;
    }
}

static struct sp_error *grow(struct sp_interner *interner)
{
    size_t count = interner->slot_count ? interner->slot_count * 2 : 16;
    uint64_t *slots = count <= UINT32_MAX ? calloc(count, sizeof *slots) : NULL;
    SP_TRY_ALLOC(slots);
    sp_populate(slots, count * sizeof *slots);
    for (size_t old = 0; old < interner->slot_count; old++) {
        if (!interner->slots[old])
            continue;
        size_t index = interner->slots[old] >> 32;
        while (slots[index & (count - 1)])
            index++;
        slots[index & (count - 1)] = interner->slots[old];
    }
    free(interner->slots);
    interner->slots = slots;
    interner->slot_count = count;
    return NULL;
}

struct sp_error *sp_intern(struct sp_interner *interner, const void *data, size_t size,
                           uint32_t *number)
{
    if (interner->keys.count * 2 >= interner->slot_count)
        SP_TRY(grow(interner));
    uint32_t hash = sp_hash(data, size) >> 32;
    uint64_t *slot = slot_of(interner, data, size, hash);
    if (!*slot) {
        struct sp_bytes key = {sp_arena_copy(&interner->copies, data, size), size};
        SP_TRY_ALLOC(key.data);
        SP_TRY(sp_vector_push(&interner->keys, key));
        *slot = (uint64_t)hash << 32 | interner->keys.count;
    }
    *number = (uint32_t)*slot - 1;
    return NULL;
}

bool sp_interner_find(const struct sp_interner *interner, const void *data, size_t size,
                      uint32_t *number)
{
    uint64_t slot = interner->slots ? *slot_of(interner, data, size, sp_hash(data, size) >> 32) : 0;
    if (slot)
        *number = (uint32_t)slot - 1;
    return slot != 0;
}

void sp_interner_free(struct sp_interner *interner)
{
    sp_vector_free(&interner->keys);
    free(interner->slots);
    sp_arena_free(&interner->copies);
    *interner = (struct sp_interner){0};
}
