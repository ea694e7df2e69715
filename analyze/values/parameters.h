/* Lists a function's parameters, and plans how to read each at one address. */
#pragma once

#include "analyze/values/code_point.h"

typedef SP_VECTOR(struct sp_planned_field) sp_planned_fields;

/* Appends the fields of every parameter of `function`: the subprogram, or a call inlined in it. */
SP_MUST_CHECK struct sp_error *sp_plan_parameters(const struct sp_code_point *point,
                                                  const struct sp_die *function, uint32_t level,
                                                  sp_planned_fields *fields);
