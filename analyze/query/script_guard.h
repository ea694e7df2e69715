/* Decides what a user's SQL may do. */
#pragma once

#include <ctype.h>
#include <sqlite3.h>
#include <stdbool.h>

/* What the guard found in the statement that was last prepared. Zero that before each. */
struct sp_script_guard {
    const char *script; /* all of it, as a temporary view may be used long after it is made */
    bool drops_standard_object, runs_files_definition;
    /* A script runs inside the reader's transaction, whose end would let the database change, or
     * undo our views. So BEGIN, COMMIT and ROLLBACK do nothing, and this is to be run for them. */
    const char *substitute;
};

static inline bool sp_is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

/* An authorizer for sqlite3_set_authorizer, whose context is the struct above. */
int sp_authorize_script(void *context, int action, const char *first, const char *second,
                        const char *schema, const char *view);
