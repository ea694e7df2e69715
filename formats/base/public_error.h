/* How the shared libraries hand an error to their caller. */
#pragma once

#include <string.h>

#include "formats/base/error.h"

/* Consumes `error`, and returns 0 if there is none and else -1. `message` may be NULL. */
static inline int sp_publish_error(struct sp_error *error, char **message)
{
    if (message)
        *message = error ? strdup(error->message) : NULL;
    if (!error)
        return 0;
    sp_error_destroy(error);
    return -1;
}
