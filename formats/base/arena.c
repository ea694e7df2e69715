#include "formats/base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_BLOCK_SIZE = 1 << 10,
    LARGEST_BLOCK_SIZE = 1 << 20
};

struct sp_arena_block {
    struct sp_arena_block *older;
    _Alignas(8) char data[];
};

void *sp_arena_allocate(struct sp_arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = (size + 7) & ~(size_t)7;
    if (!arena->newest || size > arena->capacity - arena->used) {
        size_t capacity = SP_MIN(arena->capacity * 2 + FIRST_BLOCK_SIZE, LARGEST_BLOCK_SIZE);
        capacity = SP_MAX(capacity, size);
        struct sp_arena_block *block = calloc(1, sizeof *block + capacity);
        if (!block)
            return NULL;
        block->older = arena->newest;
        *arena = (struct sp_arena){.newest = block, .capacity = capacity};
    }
    arena->used += size;
    return arena->newest->data + arena->used - size;
}

void *sp_arena_copy(struct sp_arena *arena, const void *data, size_t size)
{
    void *copy = sp_arena_allocate(arena, size + 1);
    return copy && size ? memcpy(copy, data, size) : copy;
}

char *sp_arena_string(struct sp_arena *arena, const char *text)
{
    return sp_arena_copy(arena, text, strlen(text));
}

void sp_arena_free(struct sp_arena *arena)
{
    while (arena->newest) {
        struct sp_arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
    *arena = (struct sp_arena){0};
}
