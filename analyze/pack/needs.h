/* Which binaries and kernel names the samples of a recording can need. It does not unwind: any word
 * that points into a mapping counts, so the answer holds for whichever analysis comes later. */
#pragma once

#include "formats/base/interner.h"
#include "formats/base/map.h"
#include "formats/spool/record.h"

struct sp_mapped_binary {
    struct sp_map_record mapping;
    bool needed;
};

/* Zeroed but for `arch`, it has seen nothing. */
struct sp_needs {
    enum sp_arch arch;
    SP_VECTOR(struct sp_mapped_binary *) binaries; /* numbered as `keys` */
    struct sp_map kernel_addresses;
    struct sp_map processes; /* from a pid to its struct sp_range_map */
    struct sp_interner keys;
    struct sp_arena arena;
};

SP_MUST_CHECK struct sp_error *sp_needs_observe(struct sp_needs *needs,
                                                const struct sp_record *record);
void sp_needs_free(struct sp_needs *needs);
