/* Gives one id to each distinct module, function, frame and stack, across all runs of a database.
 *
 * A location is an address in a module. Stacks are made of locations, so a sample has its stack's
 * id before anything is named. Ids start at 1, and 0 stands for none. A location's id is this
 * catalog's own; the others are the database's.
 *
 * It holds only what it has been asked for. Whatever it meets for the first time, it looks for
 * among the rows that the database had at the start (digests.h). */
#pragma once

#include "analyze/store/digests.h"
#include "analyze/store/stack_text.h"
#include "formats/base/interner.h"
#include "formats/base/map.h"
#include "formats/profile/summation.h"

enum sp_frame_kind {
    SP_FRAME_USER,
    SP_FRAME_KERNEL,
    SP_FRAME_JIT,
    SP_FRAME_PYTHON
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

/* The rows of one table that have been asked for. */
struct sp_catalog_table {
    struct sp_interner keys;
    SP_VECTOR(uint32_t) ids; /* of each key */
    struct sp_digests digests;
};

/* A location's frames, innermost first. The last is not inlined. */
struct sp_frame_span {
    uint32_t first_index; /* among the catalog's own */
    uint32_t first_id, count;
};

struct sp_location_facts {
    bool is_new; /* it was not stored at the start */
    bool is_unnamed;
};

/* Zeroed but for `store`, it can be opened. Its other fields are catalog.c's. */
/* The frames of one stack, leaf first. */
struct sp_listed_stack {
    struct sp_bytes key;
    sp_frame_list indexes, ids;
};

struct sp_catalog {
    struct sp_store *store;
    struct sp_catalog_table modules, files, symbols, functions;

    struct sp_interner locations;
    SP_VECTOR(struct sp_frame_span) spans; /* of each location; empty until it is named */
    SP_VECTOR(struct sp_location_facts) location_facts;
    SP_VECTOR(struct sp_spelled_frame) spelled_frames;
    SP_VECTOR(struct sp_summed_frame) summed_frames;
    struct sp_digests frame_digests;

    struct sp_catalog_table stacks;
    struct sp_map key_of_stored_stack;
    SP_VECTOR(uint32_t) key_of_new_stack;
    int64_t depth_count;

    struct sp_buffer key, stored_key;
    struct sp_listed_stack listed, listed_for_sums;
    sp_frame_list stored_frame_ids;
    struct sp_stack_speller speller;
    struct sp_summation *summation;
};

/* Call it first. */
SP_MUST_CHECK struct sp_error *sp_catalog_open(struct sp_catalog *catalog);
void sp_catalog_free(struct sp_catalog *catalog);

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

struct sp_weighted_stack {
    uint32_t stack_id;
    uint64_t weight, samples;
};

/* Their locations are named. It may run on another thread beside sp_catalog_store_stacks. */
SP_MUST_CHECK struct sp_error *sp_catalog_sum(struct sp_catalog *catalog,
                                              const struct sp_weighted_stack *stacks, size_t count);

/* Adds what has been summed to the event's rows in the four tables of totals. */
SP_MUST_CHECK struct sp_error *sp_catalog_store_totals(struct sp_catalog *catalog,
                                                       int64_t event_id);

/* These take the id of a stack that sp_catalog_stack has given. */
const uint32_t *sp_catalog_stack_locations(const struct sp_catalog *catalog, uint32_t stack_id,
                                           size_t *count);
bool sp_catalog_leaf_is_unnamed(const struct sp_catalog *catalog, uint32_t stack_id);

static inline const struct sp_location *sp_catalog_location_of(const struct sp_catalog *catalog,
                                                               uint32_t location_id)
{
    return (const struct sp_location *)catalog->locations.keys.items[location_id - 1].data;
}
