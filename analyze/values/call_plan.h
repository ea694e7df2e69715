/* What a call passes, and to whom. */
#pragma once

#include "analyze/values/code_point.h"

/* Of the call that ends with the point's byte, if there is one. */
SP_MUST_CHECK struct sp_error *sp_plan_call(const struct sp_code_point *point,
                                            struct sp_planned_call *call);
