/* The value of one argument in one frame of a sample: a row of the view argument_values. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "formats/base/error.h"

/* These two are stored, and schema/views.sql names their values by position. */
enum sp_scalar_kind {
    SP_SCALAR_INTEGER,
    SP_SCALAR_BOOLEAN,
    SP_SCALAR_ENUM,
    SP_SCALAR_POINTER,
};

enum sp_argument_moment {
    SP_ARGUMENT_UNKNOWN,
    SP_ARGUMENT_AT_CALL,
    SP_ARGUMENT_AT_SAMPLE, /* the function may have changed it */
};

/* Equal texts have one address, and last as long as the profile. */
struct sp_profile_argument {
    int64_t sample_id, weight;
    int64_t depth; /* in the stack as it is stored, before any frame is hidden */
    uint32_t function_id;
    const char *name, *type;
    enum sp_scalar_kind kind;
    bool is_signed;
    enum sp_argument_moment moment;
    uint64_t bits;
    const char *enumerator; /* or NULL */
};

typedef struct sp_error *sp_argument_visitor(void *context,
                                             const struct sp_profile_argument *argument);
