/* Names the addresses in files while the samples are still being read, one thread to a module. */
#pragma once

#include "analyze/process/binaries.h"
#include "analyze/store/catalog.h"

struct sp_name_pool;

SP_MUST_CHECK struct sp_error *sp_name_pool_create(unsigned thread_count,
                                                   struct sp_name_pool **pool);
void sp_name_pool_destroy(struct sp_name_pool *pool);

/* The binary is open. Requests wait until the next dispatch. */
SP_MUST_CHECK struct sp_error *sp_name_pool_request(struct sp_name_pool *pool,
                                                    const struct sp_binary *binary,
                                                    uint64_t address, uint32_t location_id);
SP_MUST_CHECK struct sp_error *sp_name_pool_dispatch(struct sp_name_pool *pool);

/* Helps with what is left, then gives every name to the catalog, in an order that does not depend
 * on the threads. */
SP_MUST_CHECK struct sp_error *sp_name_pool_finish(struct sp_name_pool *pool,
                                                   struct sp_catalog *catalog);

/* Afterwards: what could not be read of the binary's debug information, or NULL. */
const char *sp_name_pool_problem(const struct sp_name_pool *pool, const struct sp_binary *binary);
