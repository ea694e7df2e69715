/* `TEXT REGEXP PATTERN` and regexpi(PATTERN, TEXT) in SQL. SQLite leaves them to the application,
 * and its shell has them, so queries that were written there use them. */
#pragma once

#include <sqlite3.h>

/* Returns SQLite's result. */
int sp_add_regexp_functions(sqlite3 *connection);
