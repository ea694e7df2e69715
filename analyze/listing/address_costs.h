/* Costs by instruction. Self is that of the samples whose innermost frame is at it, whichever
 * function was inlined there. Total adds those in which it is the call to something else.
 *
 * A caller's address lies inside its call, and an interrupted frame's is the start of an
 * instruction, so the code is decoded to bring the two together. Where there is no code, addresses
 * stay as they were recorded. */
#pragma once

#include "analyze/listing/recorded_code.h"
#include "formats/base/interner.h"
#include "formats/profile/totals.h"

struct sp_address_cost {
    uint64_t address;
    bool is_instruction; /* it is known to be the start of one */
    uint32_t frame_id;   /* the innermost one that is shown there */
    struct sp_total cost;
};

/* Zeroed, it is empty. */
struct sp_address_costs {
    SP_VECTOR(struct sp_address_cost) rows; /* numbered as `keys` */
    struct sp_interner keys;
};

/* `modules` says by id which ones to sum, or is NULL for all. The profile's stacks must be loaded.
 */
SP_MUST_CHECK struct sp_error *sp_sum_addresses(const struct sp_profile *profile,
                                                struct sp_recorded_code *recorded,
                                                const bool *modules,
                                                struct sp_address_costs *costs);

/* The cost at an address of the function's listing; NULL if there is none. */
const struct sp_address_cost *sp_find_address_cost(const struct sp_address_costs *costs,
                                                   const struct sp_profile *profile,
                                                   uint32_t function_id, uint64_t address);

/* That of the function's frames that have no address; NULL if there is none. */
const struct sp_address_cost *sp_find_cost_without_address(const struct sp_address_costs *costs,
                                                           const struct sp_profile *profile,
                                                           uint32_t function_id);

void sp_address_costs_free(struct sp_address_costs *costs);
#define SP_AUTO_ADDRESS_COSTS __attribute__((cleanup(sp_address_costs_free)))
