/* Which functions of two profiles are the same, though the program was built again. Addresses,
 * lines and directories change with every build, so pairing goes by name, and looks at signature,
 * file and module only to tell namesakes apart. */
#pragma once

#include "formats/profile/profile.h"

enum {
    SP_BEFORE,
    SP_AFTER,
    SP_SIDES
};

/* One function of either side or of both. */
struct sp_paired_function {
    const char *name, *signature, *module, *file;
};

struct sp_pairing {
    SP_VECTOR(struct sp_paired_function) functions; /* the first is a blank */
    uint32_t *numbers[SP_SIDES];                    /* by function id: its place in `functions` */
};

/* The caller allocates `numbers`, and sets to 1 those of the functions that were sampled. */
SP_MUST_CHECK struct sp_error *sp_pair_functions(const struct sp_profile *const profiles[SP_SIDES],
                                                 struct sp_pairing *pairing);
void sp_pairing_free(struct sp_pairing *pairing);
