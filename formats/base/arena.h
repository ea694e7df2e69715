/* Many small allocations that never move and are freed together. A zeroed arena is empty. */
#pragma once

#include <stddef.h>

#include "formats/base/macros.h"

struct sp_arena {
    struct sp_arena_block *newest;
    size_t used, capacity;
};

/* Each returns NULL without memory. Allocations are zeroed and aligned to 8 bytes. */
SP_MUST_CHECK void *sp_arena_allocate(struct sp_arena *arena, size_t size);
/* The copy is followed by a NUL. */
SP_MUST_CHECK void *sp_arena_copy(struct sp_arena *arena, const void *data, size_t size);
SP_MUST_CHECK char *sp_arena_string(struct sp_arena *arena, const char *text);

void sp_arena_free(struct sp_arena *arena);
#define SP_AUTO_ARENA __attribute__((cleanup(sp_arena_free)))
