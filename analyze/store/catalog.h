/* Gives one id to each distinct module, function, frame and stack, across all runs of a database.
 *
 * A location is an address in a module. Stacks are made of locations, so a sample has its stack's
 * id before anything is named. Ids start at 1, and 0 stands for none. */
#pragma once

#include "analyze/store/store.h"
#include "formats/base/interner.h"

enum sp_frame_kind {
    SP_FRAME_USER,
    SP_FRAME_KERNEL,
    SP_FRAME_JIT
};

struct sp_location {
    uint32_t module_id, kind;
    uint64_t address;
    uint64_t variant; /* tells apart different code at one address of one module */
};

struct sp_frame_names {
    const char *function, *signature, *function_file, *symbol, *file;
    uint32_t function_line, line;
    uint64_t place;
    bool unnamed;
};

struct sp_catalog_frame {
    uint32_t function_id, file_id, line;
    uint32_t location_id;
};

struct sp_frame_span {
    uint32_t first_id, count; /* innermost first; the last is not inlined */
};

struct sp_catalog_function {
    uint32_t module_id;
    bool unnamed;
};

/* Zeroed but for `store`, it is empty. The vectors are indexed by id minus 1. */
struct sp_catalog {
    struct sp_store *store;
    struct sp_interner modules, files, symbols, functions, locations, stacks;
    SP_VECTOR(struct sp_catalog_function) function_facts;
    SP_VECTOR(struct sp_catalog_frame) frames;
    SP_VECTOR(struct sp_frame_span) spans; /* of each location; empty until it is named */
    size_t stored_stacks;
    struct sp_buffer key;
};

void sp_catalog_free(struct sp_catalog *catalog);

/* Reads back what the database holds. Call it first. */
SP_MUST_CHECK struct sp_error *sp_catalog_recall(struct sp_catalog *catalog);

/* Modules with one `identity` are one. `module_id` is ignored. */
SP_MUST_CHECK struct sp_error *sp_catalog_module(struct sp_catalog *catalog,
                                                 struct sp_module_row module, uint32_t *id);

/* A new location must be named before the stacks are stored. */
SP_MUST_CHECK struct sp_error *sp_catalog_location(struct sp_catalog *catalog,
                                                   const struct sp_location *location, uint32_t *id,
                                                   bool *is_new);
SP_MUST_CHECK struct sp_error *sp_catalog_name(struct sp_catalog *catalog, uint32_t location_id,
                                               const struct sp_frame_names *frames, size_t count);
/* The same, but the database gets `stored` in the location's place. No other may equal it. */
SP_MUST_CHECK struct sp_error *sp_catalog_name_as(struct sp_catalog *catalog, uint32_t location_id,
                                                  const struct sp_location *stored,
                                                  const struct sp_frame_names *frames,
                                                  size_t count);

/* Leaf first. */
SP_MUST_CHECK struct sp_error *sp_catalog_stack(struct sp_catalog *catalog,
                                                const uint32_t *location_ids, size_t count,
                                                uint32_t *id);

/* Writes the stacks that are new. */
SP_MUST_CHECK struct sp_error *sp_catalog_store_stacks(struct sp_catalog *catalog);

static inline const uint32_t *sp_catalog_stack_locations(const struct sp_catalog *catalog,
                                                         uint32_t stack_id, size_t *count)
{
    const struct sp_bytes *key = &catalog->stacks.keys.items[stack_id - 1];
    *count = key->size / sizeof(uint32_t);
    return (const uint32_t *)key->data;
}

static inline const struct sp_location *sp_catalog_location_of(const struct sp_catalog *catalog,
                                                               uint32_t location_id)
{
    return (const struct sp_location *)catalog->locations.keys.items[location_id - 1].data;
}

/* For the catalog's own files: the ids of these, and whether they are new. Nothing is written. */
SP_MUST_CHECK struct sp_error *sp_catalog_intern_text(struct sp_catalog *catalog,
                                                      struct sp_interner *texts, const char *text,
                                                      uint32_t *id, bool *is_new);
SP_MUST_CHECK struct sp_error *sp_catalog_intern_function(struct sp_catalog *catalog,
                                                          const struct sp_function_row *function,
                                                          uint32_t *id, bool *is_new);
