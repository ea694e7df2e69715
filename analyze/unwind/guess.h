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

/* For a rule that has just failed. OpenSSL's SHA-2 keeps its old stack pointer in the red zone,
 * which the kernel does not copy, and once more in its frame. If exactly one value in the frame
 * leads the rule to a call from nearby code, the step is taken with it. */
SP_MUST_CHECK struct sp_error *sp_guess_red_zone(const struct sp_address_space *space,
                                                 const struct sp_site *site,
                                                 struct sp_machine *machine, bool *stepped);
