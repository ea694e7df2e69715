/* One step up from code without CFI, taken only where the evidence points at one caller. */
#pragma once

#include "analyze/unwind/sites.h"

enum sp_guess_outcome {
    SP_GUESS_NONE,
    SP_GUESS_STEPPED, /* after any other outcome the registers are unchanged */
    SP_GUESS_OUTERMOST,
    SP_GUESS_PAST_COPY, /* the machine says which read failed */
};

/* `exact` says that the PC is not a return address, so the frame may be half built. */
SP_MUST_CHECK struct sp_error *sp_guess_step(const struct sp_address_space *space,
                                             const struct sp_site *site, bool exact,
                                             struct sp_machine *machine,
                                             enum sp_guess_outcome *outcome);
