/* One step up from code without CFI, taken only where the evidence points at one caller. */
#pragma once

#include "analyze/unwind/sites.h"

/* `exact` says that the PC is not a return address, so the frame may be half built. Without
 * `*stepped` the registers are unchanged, and `machine->read_failed` tells whether the frame record
 * lay outside the copy. */
SP_MUST_CHECK struct sp_error *sp_guess_step(const struct sp_address_space *space,
                                             const struct sp_site *site, bool exact,
                                             struct sp_machine *machine, bool *stepped);
