/* The rows of a user's SQL. */
#pragma once

#include "analyze/query/script.h"
#include "analyze/report/printer.h"

/* A blank line parts the results of two statements. JSON is one array of all their rows. */
SP_MUST_CHECK struct sp_error *sp_print_results(struct sp_printer *printer,
                                                const struct sp_database *database,
                                                const struct sp_script *script);
