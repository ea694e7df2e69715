/* The DWARF expressions that CFI may hold, as libdw has parsed them. */
#pragma once

#include <elfutils/libdw.h>

#include "analyze/unwind/machine.h"

struct sp_expression {
    const Dwarf_Op *operations;
    size_t count;
};

/* `*is_value` is false if the result is the address of the value. `cfa` is NULL while the CFA
 * itself is computed. Fails on what is unknown, malformed, or runs too long. */
bool sp_expression_evaluate(struct sp_expression expression, struct sp_machine *machine,
                            const uint64_t *cfa, uint64_t *result, bool *is_value);
