/* Reads a row of a database that may be a stranger's, column by column from the left. A bad value
 * reads as 0 or "" and is remembered, so a reader takes the whole row and checks once. */
#pragma once

#include "analyze/query/database.h"
#include "formats/base/interner.h"

/* Times and weights beyond this are refused, so that adding two cannot overflow. */
#define SP_LARGEST_QUANTITY (INT64_C(1) << 61)

/* Set `statement`, and `texts` if the row has any. Zero the rest. */
struct sp_checked_row {
    sqlite3_stmt *statement;
    struct sp_interner *texts;
    int column;
    bool damaged, no_memory;
};

/* The entries that a vector by id needs for `table`. Refuses ids far sparser than we write them. */
SP_MUST_CHECK struct sp_error *sp_count_ids(const struct sp_database *database, const char *table,
                                            size_t *count);

/* An index below `count`; 0 for NULL. A row's own id cannot be 0. */
uint32_t sp_row_reference(struct sp_checked_row *row, size_t count);
uint32_t sp_row_id(struct sp_checked_row *row, size_t count);

int64_t sp_row_integer(struct sp_checked_row *row, int64_t if_null);
/* Not negative; 0 for NULL. */
int64_t sp_row_amount(struct sp_checked_row *row);
bool sp_row_flag(struct sp_checked_row *row);
bool sp_row_next_is_null(const struct sp_checked_row *row);

/* Valid UTF-8 that is kept in `texts`. For NULL, the first gives NULL and the second "". */
const char *sp_row_optional_text(struct sp_checked_row *row);
const char *sp_row_text(struct sp_checked_row *row);

/* A copy in `texts`, made valid UTF-8; NULL for NULL, and without memory. */
const char *sp_keep_text(struct sp_interner *texts, const char *text);
