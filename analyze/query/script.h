/* A user's SQL. It can read the database and make temporary views and tables, and nothing else. */
#pragma once

#include "analyze/query/database.h"
#include "analyze/query/value.h"

struct sp_script {
    const char *name; /* what an error calls it */
    const char *text;
    const char *const *parameters; /* each NAME=VALUE, for :NAME; those not given are NULL */
    size_t parameter_count;
};

/* Gets the result of each statement that has columns. What it is given lasts until the statement
 * ends, and a row only until the call does. Blobs come as hex digits. */
struct sp_result_visitor {
    struct sp_error *(*begin)(struct sp_result_visitor *visitor, const char *const *names,
                              size_t count);
    struct sp_error *(*row)(struct sp_result_visitor *visitor, const struct sp_value *values);
    struct sp_error *(*end)(struct sp_result_visitor *visitor);
};

/* Runs the statements in turn. An error in one quotes its line, and points at the place. */
SP_MUST_CHECK struct sp_error *sp_run_script(const struct sp_database *database,
                                             const struct sp_script *script,
                                             struct sp_result_visitor *visitor);
