#include "analyze/query/row.h"

#include <stdio.h>

#include "formats/base/text.h"

enum {
    MOST_IDS_FOR_A_ROW = 16,
    SPARE_IDS = 65536,
};

struct sp_error *sp_count_ids(const struct sp_database *database, const char *table, size_t *count)
{
    char sql[64];
    int64_t rows, last_id;
    snprintf(sql, sizeof sql, "SELECT count(*) FROM %s", table);
    SP_TRY(sp_database_integer(database, sql, &rows));
    /* In an older database it may be a view, which has no rowid. */
    snprintf(sql, sizeof sql, "SELECT * FROM %s ORDER BY 1 DESC LIMIT 1", table);
    SP_TRY(sp_database_integer(database, sql, &last_id));
    if (last_id < 0 || last_id >= UINT32_MAX - 1 || last_id > rows * MOST_IDS_FOR_A_ROW + SPARE_IDS)
        return sp_database_damaged(database, "an id is out of range");
    *count = (size_t)last_id + 1;
    return NULL;
}

static int64_t within(struct sp_checked_row *row, int64_t least, int64_t most)
{
    int64_t value = sqlite3_column_int64(row->statement, row->column++);
    if (value >= least && value <= most)
        return value;
    row->damaged = true;
    return 0;
}

uint32_t sp_row_reference(struct sp_checked_row *row, size_t count)
{
    return (uint32_t)within(row, 0, (int64_t)count - 1);
}

uint32_t sp_row_id(struct sp_checked_row *row, size_t count)
{
    return (uint32_t)within(row, 1, (int64_t)count - 1);
}

bool sp_row_next_is_null(const struct sp_checked_row *row)
{
    return sqlite3_column_type(row->statement, row->column) == SQLITE_NULL;
}

int64_t sp_row_integer(struct sp_checked_row *row, int64_t if_null)
{
    bool is_null = sp_row_next_is_null(row);
    int64_t value = within(row, -SP_LARGEST_QUANTITY, SP_LARGEST_QUANTITY);
    if (is_null)
        return if_null;
    return value;
}

int64_t sp_row_amount(struct sp_checked_row *row)
{
    return within(row, 0, SP_LARGEST_QUANTITY);
}

bool sp_row_flag(struct sp_checked_row *row)
{
    return sp_row_amount(row) != 0;
}

const char *sp_keep_text(struct sp_interner *texts, const char *text)
{
    SP_AUTO_BUFFER struct sp_buffer repaired = {0};
    if (text && !sp_is_utf8(text)) {
        sp_append_utf8(&repaired, text);
        text = sp_buffer_string(&repaired);
    }
    if (!text)
        return NULL;
    uint32_t number;
    SP_AUTO(sp_error_destroy)
    struct sp_error *error = sp_intern_string(texts, text, &number);
    if (error)
        return NULL;
    return sp_interned_string(texts, number);
}

const char *sp_row_optional_text(struct sp_checked_row *row)
{
    bool is_null = sp_row_next_is_null(row);
    const char *stored = (const char *)sqlite3_column_text(row->statement, row->column++);
    const char *text = sp_keep_text(row->texts, stored);
    if (!text && !is_null)
        row->no_memory = true;
    return text;
}

const char *sp_row_text(struct sp_checked_row *row)
{
    return sp_row_optional_text(row) ?: "";
}
