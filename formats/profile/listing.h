/* A function's machine code, instruction by instruction, with the source that each came from.
 * analyze/listing fills it from the binary; `annotate --asm` and the page show it.
 *
 * It holds no costs. A frame of the function's module is at an instruction if its address is one of
 * the instruction's bytes: a caller's address lies inside its call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "formats/base/arena.h"
#include "formats/base/vector.h"

/* Text is valid UTF-8, as in a profile. */
struct sp_listed_place {
    const char *function; /* never NULL */
    const char *file;     /* NULL if unknown */
    uint32_t line;        /* 0 if unknown */
};

struct sp_listed_instruction {
    uint64_t address;
    uint32_t size; /* at least 1 */
    /* As objdump writes it, then the name of what it refers to. It is NULL where the code is not to
     * be had: the entry then stands for one sampled address. */
    const char *text;
    bool has_target; /* of a direct call or jump */
    uint64_t target;
    const char *target_name; /* the function that it calls, jumps to or refers to; else NULL */
    bool is_jump_target;     /* of an instruction in this listing */
    bool follows_gap;        /* the one before it is not its neighbour */
    /* At least one, innermost first. All but the last are inlined. */
    const struct sp_listed_place *places;
    uint32_t place_count;
};

/* Zeroed, it is empty. Its text lives as long as whatever filled it. */
struct sp_listing {
    SP_VECTOR(struct sp_listed_instruction) instructions; /* by address */
    const char *problem; /* why there is no code, and what to do about it; else NULL */
    struct sp_arena storage;
};

static inline void sp_listing_free(struct sp_listing *listing)
{
    sp_vector_free(&listing->instructions);
    sp_arena_free(&listing->storage);
}
#define SP_AUTO_LISTING __attribute__((cleanup(sp_listing_free)))
