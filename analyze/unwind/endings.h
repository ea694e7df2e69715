/* Where a step finds no caller, the stack may be broken, or there may be a plain reason. These tell
 * the reasons, so that a stack's ending says what happened. */
#pragma once

#include "analyze/unwind/sites.h"

enum {
    SP_MOST_ADDRESS_BITS = 56 /* of user space */
};

/* The machine has just stepped to a return address that no call pushed. A fiber library puts such a
 * word above its first frame. Wrong CFI finds one too, but then the true callers lie above it. */
SP_MUST_CHECK struct sp_error *sp_is_top_of_fiber(const struct sp_address_space *space,
                                                  const struct sp_architecture *architecture,
                                                  const struct sp_machine *machine, bool *is_top);

/* For a caller whose frame is nowhere near the copy: whether it has moved to a new piece of stack,
 * and left its frame on the old one. gcc's -fsplit-stack does so, and Rust's stacker. */
bool sp_frame_is_on_other_stack(const struct sp_rule *rule,
                                const struct sp_architecture *architecture,
                                struct sp_machine *machine);

/* Whether the site is the instruction after the system call execve. */
bool sp_site_follows_exec(const struct sp_site *site);
