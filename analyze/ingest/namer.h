/* Finds the names of new locations, and gives them to the catalog.
 *
 * Addresses in files are named by a pool of threads, one to a module, while samples are still being
 * read. All names reach the catalog in the order in which their locations were met, so the ids of
 * functions and frames depend neither on the threads nor on when checkpoints fall. */
#pragma once

#include "analyze/process/binaries.h"
#include "analyze/store/catalog.h"

struct sp_namer;

SP_MUST_CHECK struct sp_error *sp_namer_create(unsigned thread_count, struct sp_catalog *catalog,
                                               struct sp_namer **namer);
void sp_namer_destroy(struct sp_namer *namer);

/* How much is known of a frame. With less than all, the address only stands for others. */
enum sp_frame_detail {
    SP_DETAIL_ALL,
    SP_DETAIL_FUNCTIONS,      /* no lines */
    SP_DETAIL_OUTER_FUNCTION, /* nor what is inlined */
};

/* The binary is open. Requests wait until the next dispatch. */
SP_MUST_CHECK struct sp_error *sp_namer_request(struct sp_namer *namer,
                                                const struct sp_binary *binary, uint64_t address,
                                                enum sp_frame_detail detail, uint32_t location_id);
SP_MUST_CHECK struct sp_error *sp_namer_dispatch(struct sp_namer *namer);

/* A location whose one frame the caller names. */
struct sp_given_name {
    struct sp_frame_names names;
    struct sp_location stored; /* what the database gets for the location */
};

/* Keeps the location's place in the order. Fill `*name`, with text that is the namer's or lasts as
 * long, before the next sp_namer_store. */
SP_MUST_CHECK struct sp_error *sp_namer_reserve(struct sp_namer *namer, uint32_t location_id,
                                                struct sp_given_name **name);
/* NULL without memory. */
const char *sp_namer_keep_text(struct sp_namer *namer, const char *text);

/* Helps with what is left, and names every location that waits. */
SP_MUST_CHECK struct sp_error *sp_namer_store(struct sp_namer *namer);
/* Frees the debug information that has been read. It is read again if it is needed. */
void sp_namer_trim(struct sp_namer *namer);

/* After a store: what could not be read of the binary's debug information, or NULL. */
const char *sp_namer_problem(const struct sp_namer *namer, const struct sp_binary *binary);
