/* Turns a walk and a kernel chain into a stack of the catalog, and sees that each new location is
 * named. */
#pragma once

#include "analyze/ingest/kernel_names.h"
#include "analyze/ingest/name_pool.h"
#include "analyze/unwind/unwinder.h"

/* What the diagnostics need to know of a module that this analysis met. */
struct sp_module_origin {
    const char *name;
    const struct sp_binary *binary; /* NULL for the kernel and for generated code */
    enum sp_frame_kind kind;
};

/* Zeroed but for `catalog` and `pool`, it is ready. */
struct sp_locator {
    struct sp_catalog *catalog;
    struct sp_name_pool *pool;
    SP_VECTOR(uint32_t) module_ids;             /* by binary */
    SP_VECTOR(struct sp_module_origin) origins; /* by module id */
    uint32_t jit_module_id;
    uint32_t location_ids[SP_MAX_CHAIN_LENGTH + SP_MAX_DEPTH];
};

void sp_locator_free(struct sp_locator *locator);

/* The agent's frames are left out. */
SP_MUST_CHECK struct sp_error *sp_locate_stack(struct sp_locator *locator,
                                               struct sp_kernel_names *kernel,
                                               const struct sp_sample_record *sample,
                                               const struct sp_walk *walk, uint32_t *stack_id);

/* The stack of one frame, "[no stack]". */
SP_MUST_CHECK struct sp_error *sp_locate_no_stack(struct sp_locator *locator, uint32_t *stack_id);

/* The stack of one frame, such as "[unsampled: kernel]". */
SP_MUST_CHECK struct sp_error *
sp_locate_unsampled(struct sp_locator *locator, enum sp_unsampled_cause cause, uint32_t *stack_id);

/* NULL for a module that this analysis has not met. */
const struct sp_module_origin *sp_locator_origin(const struct sp_locator *locator,
                                                 uint32_t module_id);
