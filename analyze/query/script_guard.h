/* Decides what a user's SQL may do. */
#pragma once

#include <sqlite3.h>

/* An authorizer for sqlite3_set_authorizer, without a context. */
int sp_authorize_script(void *context, int action, const char *first, const char *second,
                        const char *schema, const char *view);
