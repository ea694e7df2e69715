/* A function that no sample has may cost nothing. It may also be misspelt or renamed, or do its
 * work without a frame of its name. Only the binaries can tell. */
#pragma once

#include "analyze/listing/recorded_code.h"
#include "analyze/query/filter.h"
#include "formats/base/arena.h"

struct sp_defined_function {
    const struct sp_module_code *code;
    const struct sp_symbol *symbol;
    struct sp_function_name name;
};

/* Zeroed, it is empty. */
struct sp_defined_functions {
    SP_VECTOR(struct sp_defined_function) functions;
    struct sp_arena names;
};

/* `code` must outlive the list. */
SP_MUST_CHECK struct sp_error *sp_defined_functions_add(struct sp_defined_functions *list,
                                                        const struct sp_module_code *code);
void sp_defined_functions_free(struct sp_defined_functions *list);

/* `*doubt` is NULL if the name is defined, and any cost of it would have shown in a stack. */
SP_MUST_CHECK struct sp_error *sp_doubt_absent_function(const struct sp_defined_functions *list,
                                                        const struct sp_filter_words *name,
                                                        const char **doubt);
