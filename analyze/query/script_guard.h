/* Decides what a user's SQL may do. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

/* What the guard found in the statement that was last prepared. Zero it before each. */
struct sp_script_guard {
    bool drops_standard_object;
    /* A script runs inside the reader's transaction, whose end would let the database change, or
     * undo our views. So BEGIN, COMMIT and ROLLBACK do nothing, and this is to be run for them. */
    const char *substitute;
};

/* An authorizer for sqlite3_set_authorizer, whose context is the struct above. */
int sp_authorize_script(void *context, int action, const char *first, const char *second,
                        const char *schema, const char *view);
