/* What a filter cannot see. A cost leaves the selection, without having gone away, when its
 * function is renamed, when its stack is cut, or when it moves into time that has no stack at all.
 */
#pragma once

#include "analyze/diff/comparison.h"

/* Writes `doubt` if one of these could have made the verdict. */
SP_MUST_CHECK struct sp_error *sp_doubt_filters(struct sp_comparison *comparison);
