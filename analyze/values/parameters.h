/* Decides which of the DWARF's locations hold at one address.
 *
 * Compilers describe variables for a debugger, which stops between statements. A sample stops
 * anywhere, also in a prologue that has not yet stored a parameter, or in an epilogue that has
 * given up the frame. What may not hold there is left out. */
#pragma once

#include "analyze/values/plan.h"
#include "analyze/values/subprograms.h"

/* An address in a subprogram, in some process that has it mapped. */
struct sp_code_point {
    const struct sp_subprogram *subprogram;
    const struct sp_site *site;
    const struct sp_address_space *space;
    uint64_t bias;
    struct sp_arena *arena; /* for all that is planned */
};

typedef SP_VECTOR(struct sp_planned_field) sp_planned_fields;

/* Appends the fields of every parameter of `function`: the subprogram, or a call inlined in it. */
SP_MUST_CHECK struct sp_error *sp_plan_parameters(const struct sp_code_point *point,
                                                  const struct sp_die *function, uint32_t level,
                                                  sp_planned_fields *fields);

/* Of the call that ends with the point's byte, if there is one. */
SP_MUST_CHECK struct sp_error *sp_plan_call(const struct sp_code_point *point,
                                            struct sp_planned_call *call);
