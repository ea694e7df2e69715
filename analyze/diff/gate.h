/* The verdict of --fail-over. The statistics give one, but it stands only if the recordings can be
 * judged at all: a run that crashed, or lost its samples, looks cheap. */
#pragma once

#include "analyze/diff/comparison.h"

/* Sets `undecided_reason` and `verdict`, once `whole` is known. */
SP_MUST_CHECK struct sp_error *sp_decide_gate(struct sp_comparison *comparison);
