#include "analyze/query/row.h"

#include <stdio.h>

#include "formats/base/text.h"

enum {
    MOST_IDS_FOR_A_ROW = 16,
    SPARE_IDS = 65536,
};

struct reading {
    struct sp_selection *selection;
    sp_row_reader *read;
};

static struct sp_error *read_row(void *context, sqlite3_stmt *statement)
{
    const struct reading *reading = context;
    struct sp_row row = {.selection = reading->selection, .statement = statement};
    SP_TRY(reading->read(&row, &reading->selection->profile));
    if (row.no_memory)
        return sp_error_no_memory();
    return row.damaged ? sp_database_damaged(row.selection->database, "a value is out of range")
                       : NULL;
}

struct sp_error *sp_read_rows(struct sp_selection *selection, const char *sql, sp_row_reader *read)
{
    struct reading reading = {selection, read};
    return sp_database_each_row(selection->database, sql, read_row, &reading);
}

struct sp_error *sp_table_size(const struct sp_selection *selection, const char *table,
                               size_t *size)
{
    char sql[64];
    int64_t rows, last_id;
    snprintf(sql, sizeof sql, "SELECT count(*) FROM %s", table);
    SP_TRY(sp_database_integer(selection->database, sql, &rows));
    /* In an older database it may be a view, which has no rowid. */
    snprintf(sql, sizeof sql, "SELECT * FROM %s ORDER BY 1 DESC LIMIT 1", table);
    SP_TRY(sp_database_integer(selection->database, sql, &last_id));
    if (last_id < 0 || last_id >= UINT32_MAX - 1 || last_id > rows * MOST_IDS_FOR_A_ROW + SPARE_IDS)
        return sp_database_damaged(selection->database, "an id is out of range");
    *size = (size_t)last_id + 1;
    return NULL;
}

static int64_t within(struct sp_row *row, int64_t least, int64_t most)
{
    int64_t value = sqlite3_column_int64(row->statement, row->column++);
    if (value >= least && value <= most)
        return value;
    row->damaged = true;
    return 0;
}

uint32_t sp_row_reference(struct sp_row *row, size_t count)
{
    return (uint32_t)within(row, 0, (int64_t)count - 1);
}

uint32_t sp_row_id(struct sp_row *row, size_t count)
{
    return (uint32_t)within(row, 1, (int64_t)count - 1);
}

bool sp_row_next_is_null(const struct sp_row *row)
{
    return sqlite3_column_type(row->statement, row->column) == SQLITE_NULL;
}

int64_t sp_row_integer(struct sp_row *row, int64_t if_null)
{
    bool is_null = sp_row_next_is_null(row);
    int64_t value = within(row, -SP_LARGEST_QUANTITY, SP_LARGEST_QUANTITY);
    return is_null ? if_null : value;
}

int64_t sp_row_amount(struct sp_row *row)
{
    return within(row, 0, SP_LARGEST_QUANTITY);
}

const char *sp_keep_text(struct sp_selection *selection, const char *text)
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
    struct sp_error *error = sp_intern_string(&selection->texts, text, &number);
    return error ? NULL : sp_interned_string(&selection->texts, number);
}

const char *sp_row_optional_text(struct sp_row *row)
{
    bool is_null = sp_row_next_is_null(row);
    const char *stored = (const char *)sqlite3_column_text(row->statement, row->column++);
    const char *text = sp_keep_text(row->selection, stored);
    row->no_memory |= !text && !is_null;
    return text;
}

const char *sp_row_text(struct sp_row *row)
{
    return sp_row_optional_text(row) ?: "";
}
