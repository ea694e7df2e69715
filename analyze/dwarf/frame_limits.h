/* libdw sizes a row of CFI by the largest register number in it, and copies the row for each state
 * that is remembered, so a few bad bytes can cost it gigabytes. It gets only what passes here. */
#pragma once

#include "analyze/dwarf/frames.h"

enum {
    SP_MAX_CFI_REGISTER = 255,
    SP_MAX_CFI_STATES = 1024, /* remembered at once */
};

/* `section` is the .eh_frame or the .debug_frame of `frames`. */
SP_MUST_CHECK struct sp_error *sp_frames_check_limits(const struct sp_frames *frames,
                                                      const struct sp_frame_section *section,
                                                      bool *within);
