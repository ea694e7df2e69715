/* Which function of the DWARF holds an address, and what was inlined there. A unit is read when it
 * is first hit, and so is a function. */
#pragma once

#include "analyze/dwarf/unit_index.h"
#include "analyze/module/debug_info.h"

struct sp_inlined_call {
    uint64_t offset; /* of its entry */
    uint32_t caller; /* the index plus 1 of the call that it is in, or 0 */
    uint32_t depth;
};

struct sp_function_code {
    uint64_t offset; /* of its entry */
    uint64_t start;  /* of its first range, where it is entered */
    bool has_calls;
    SP_VECTOR(struct sp_inlined_call) calls;
    sp_spans call_ranges;
};

/* Set `info`, and zero the rest. */
struct sp_code_index {
    struct sp_debug_info *info;
    struct sp_unit_index units;
    struct sp_map unit_functions;
};

struct sp_code_place {
    struct sp_unit *unit;                    /* or NULL */
    const struct sp_function_code *function; /* or NULL */
    uint32_t innermost_call;                 /* its index plus 1, or 0 */
};

void sp_code_index_free(struct sp_code_index *index);

SP_MUST_CHECK struct sp_error *sp_code_index_find(struct sp_code_index *index, uint64_t address,
                                                  struct sp_code_place *place);
