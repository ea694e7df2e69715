/* Reads a row of a database that may be a stranger's, column by column from the left. A bad value
 * reads as 0 or "" and is remembered, so a reader takes the whole row and checks once. */
#pragma once

#include "analyze/query/selection_state.h"

struct sp_row {
    struct sp_selection *selection;
    sqlite3_stmt *statement;
    int column;
    bool damaged, no_memory;
};

/* Calls `read` for each row, and checks the row after it. */
typedef struct sp_error *sp_row_reader(struct sp_row *row, struct sp_profile *profile);
SP_MUST_CHECK struct sp_error *sp_read_rows(struct sp_selection *selection, const char *sql,
                                            sp_row_reader *read);

/* The entries that a vector by id needs for `table`. Refuses ids far sparser than we write them. */
SP_MUST_CHECK struct sp_error *sp_table_size(const struct sp_selection *selection,
                                             const char *table, size_t *size);

/* Sizes `vector` for `table`, and fills it. */
#define sp_read_table(selection, vector, table, sql, read)                                           \
    ({                                                                                               \
        size_t size_ = 0;                                                                            \
        sp_table_size(selection, table, &size_)                                                    \
            ?: sp_vector_resize(vector, size_)                                                     \
                   ?: sp_read_rows(selection, sql, read); \
    })

/* An index below `count`; 0 for NULL. A row's own id cannot be 0. */
uint32_t sp_row_reference(struct sp_row *row, size_t count);
uint32_t sp_row_id(struct sp_row *row, size_t count);

int64_t sp_row_integer(struct sp_row *row, int64_t if_null);
/* Not negative; 0 for NULL. */
int64_t sp_row_amount(struct sp_row *row);
bool sp_row_next_is_null(const struct sp_row *row);

/* Valid UTF-8 that lives as long as the selection. For NULL, the first gives NULL, the second "".
 */
const char *sp_row_optional_text(struct sp_row *row);
const char *sp_row_text(struct sp_row *row);

/* The selection's own copy, made valid UTF-8; NULL without memory. */
const char *sp_keep_text(struct sp_selection *selection, const char *text);
