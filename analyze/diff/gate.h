/* Whether the recordings can be judged at all, and the verdict. */
#pragma once

#include "analyze/diff/comparison.h"

/* Sets `doubt` and `verdict`, once `whole` is known. */
SP_MUST_CHECK struct sp_error *sp_decide_gate(struct sp_comparison *comparison);
