/* Turns unwound frames into a stack of the catalog, and sees that each new location is named. */
#pragma once

#include "analyze/ingest/kernel_names.h"
#include "analyze/ingest/named_frame_table.h"
#include "analyze/ingest/python_code_table.h"
#include "analyze/unwind/unwinder.h"

/* What the diagnostics need to know of a module that this analysis met. */
struct sp_module_origin {
    const char *name;
    const struct sp_binary *binary; /* NULL for the kernel, generated code and named frames */
    enum sp_frame_kind kind;
};

/* Zeroed but for the first group of fields, it is ready. */
struct sp_locator {
    struct sp_catalog *catalog;
    struct sp_namer *namer;
    const struct sp_site_table *sites;
    struct sp_kernel_frames *kernel; /* of the run that is being read */

    SP_VECTOR(uint32_t) location_by_site;
    SP_VECTOR(uint32_t) module_ids;             /* by binary */
    SP_VECTOR(struct sp_module_origin) origins; /* by module id */
    uint32_t jit_module_id, python_module_id;
    struct sp_python_code_table python_codes;
    struct sp_named_frame_table named_frames;
    struct sp_interner stated_module_names;
    uint32_t location_ids[SP_MAX_CHAIN_LENGTH + SP_MAX_DEPTH];
};

void sp_locator_free(struct sp_locator *locator);

/* Leaf first. A caller's address in the kernel lies inside its call. */
struct sp_unwound_frames {
    const uint64_t *kernel_addresses;
    const uint32_t *sites;
    const struct sp_python_frame *python; /* the list that SP_PYTHON_SITE refers to */
    size_t kernel_depth, depth;
};

/* The agent's frames are left out. */
SP_MUST_CHECK struct sp_error *sp_locate_stack(struct sp_locator *locator,
                                               const struct sp_unwound_frames *frames,
                                               uint32_t *stack_id);

SP_MUST_CHECK struct sp_error *sp_locate_stated_stack(struct sp_locator *locator,
                                                      const struct sp_stated_stack *stack,
                                                      uint32_t *stack_id);

/* The stack of one frame, "[no stack]". */
SP_MUST_CHECK struct sp_error *sp_locate_no_stack(struct sp_locator *locator, uint32_t *stack_id);

/* The stack of one frame, such as "[unsampled: kernel]". */
SP_MUST_CHECK struct sp_error *
sp_locate_unsampled(struct sp_locator *locator, enum sp_unsampled_cause cause, uint32_t *stack_id);

/* NULL for a module that this analysis has not met. */
const struct sp_module_origin *sp_locator_origin(const struct sp_locator *locator,
                                                 uint32_t module_id);
