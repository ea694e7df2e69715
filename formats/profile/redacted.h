/* A profile in which every command line is only its program's name. An exporter that is fed this
 * cannot give away an argument, wherever it writes a command. */
#pragma once

#include "formats/base/arena.h"
#include "formats/profile/profile.h"

/* It borrows all else from the original, and must not be moved. */
struct sp_redacted_profile {
    struct sp_profile profile;
    const struct sp_profile *original;
    struct sp_arena copies;
};

/* Free `redacted` also after an error. */
SP_MUST_CHECK struct sp_error *sp_redact_profile(const struct sp_profile *original,
                                                 struct sp_redacted_profile *redacted);

void sp_redacted_profile_free(struct sp_redacted_profile *redacted);
#define SP_AUTO_REDACTED __attribute__((cleanup(sp_redacted_profile_free)))
