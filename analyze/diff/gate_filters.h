/* What a filter cannot see. A cost leaves the selection, without having gone away, when its
 * function is renamed, when its stack is cut, or when it moves into time that has no stack at all.
 */
#pragma once

#include "analyze/diff/comparison.h"

/* Writes `undecided_reason` if one of these could have made the verdict. */
SP_MUST_CHECK struct sp_error *sp_check_filters(struct sp_comparison *comparison);
