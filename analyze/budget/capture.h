/* Whether a run saw all that a limit is about. */
#pragma once

#include "analyze/budget/budget.h"
#include "formats/base/buffer.h"
#include "formats/profile/profile.h"

/* Appends the first reason why the selected run may not have, or nothing. */
void sp_budget_doubt_capture(const struct sp_profile *profile, const struct sp_budget_limit *limit,
                             struct sp_buffer *reason);
