/* Numbers distinct byte strings from 0, in the order of their first appearance. A zeroed interner
 * is empty. Its copies never move, are aligned to 8 bytes and are followed by a NUL. */
#pragma once

#include "formats/base/arena.h"
#include "formats/base/buffer.h"
#include "formats/base/vector.h"

struct sp_interner {
    SP_VECTOR(struct sp_bytes) keys;
    uint64_t *slots; /* the hash's upper half, then the number plus 1 */
    size_t slot_count;
    struct sp_arena copies;
};

uint64_t sp_hash(const void *data, size_t size);

/* The key is new if `*number` equals what `keys.count` was before. */
SP_MUST_CHECK struct sp_error *sp_intern(struct sp_interner *interner, const void *data,
                                         size_t size, uint32_t *number);
bool sp_interner_find(const struct sp_interner *interner, const void *data, size_t size,
                      uint32_t *number);
void sp_interner_free(struct sp_interner *interner);
#define SP_AUTO_INTERNER __attribute__((cleanup(sp_interner_free)))

SP_MUST_CHECK static inline struct sp_error *sp_intern_string(struct sp_interner *interner,
                                                              const char *text, uint32_t *number)
{
    return sp_intern(interner, text, strlen(text), number);
}

static inline const char *sp_interned_string(const struct sp_interner *interner, uint32_t number)
{
    return (const char *)interner->keys.items[number].data;
}
