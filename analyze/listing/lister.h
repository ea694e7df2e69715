/* Makes listings (formats/profile/listing.h) of the functions of one selection. Binaries stay open
 * from one function to the next. */
#pragma once

#include "analyze/listing/recorded_code.h"
#include "formats/profile/listing.h"

struct sp_lister;

/* The profile's stacks must be loaded. The arguments must outlive it, and it its listings. */
SP_MUST_CHECK struct sp_error *sp_lister_create(const struct sp_database *database,
                                                const struct sp_profile *profile,
                                                const struct sp_module_search *search,
                                                struct sp_lister **lister);
void sp_lister_destroy(struct sp_lister *lister);
SP_DEFINE_AUTO(struct sp_lister, sp_lister_destroy)

struct sp_recorded_code *sp_lister_code(const struct sp_lister *lister);

/* Fills an empty `listing` with all of the function's code, its cold part included, in each copy
 * that has samples. Of an inlined function, that is its instructions in each function that holds
 * it. Every address at which the function was sampled is in one of the entries. */
SP_MUST_CHECK struct sp_error *sp_list_function(struct sp_lister *lister, uint32_t function_id,
                                                struct sp_listing *listing);

/* Adds the one instruction that starts at `address`. */
SP_MUST_CHECK struct sp_error *sp_list_instruction(struct sp_lister *lister,
                                                   const struct sp_module_code *code,
                                                   uint64_t address, struct sp_listing *listing);
