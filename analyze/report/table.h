/* Rows of values, written in the printer's format. CSV and JSON have whole names and plain numbers.
 * A table for people has units, and is fitted to the terminal's width. */
#pragma once

#include "analyze/query/value.h"
#include "analyze/report/grid.h"
#include "formats/export/quantity.h"

enum sp_column_kind {
    SP_COLUMN_PLAIN,    /* text, or a number as it is */
    SP_COLUMN_QUANTITY, /* a number in `measure` */
    SP_COLUMN_CHANGE,   /* the same, with its sign */
    SP_COLUMN_SHARE,    /* a percentage, coloured by how hot it is */
    SP_COLUMN_BAR,      /* a percentage, drawn */
    SP_COLUMN_FUNCTION,
    SP_COLUMN_PATH,
};

struct sp_column {
    const char *key;     /* in CSV and JSON; NULL to leave the column out of them */
    const char *heading; /* for people; NULL likewise */
    enum sp_column_kind kind;
    enum sp_measure measure;
    enum sp_style style;
    unsigned spare; /* a narrow terminal drops columns, highest first; never those with 0 */
    bool omit_if_empty;
    bool roomy; /* gets as much of the width as a function does */
};

struct sp_row {
    const struct sp_value *values; /* one for each column */
    enum sp_style style;           /* if not plain, it replaces the columns' */
    const char *lead;              /* drawn before the function, such as a tree's lines */
};

enum sp_json_shape {
    SP_JSON_DOCUMENT, /* an array of objects */
    SP_JSON_MEMBER,   /* the same, inside the caller's document */
    SP_JSON_ELEMENTS, /* the objects alone, going on from `row_count` others */
};

/* Set the first four, and zero the rest. */
struct sp_table {
    struct sp_printer *printer;
    const struct sp_column *columns;
    size_t column_count;
    enum sp_json_shape json_shape;

    size_t row_count;
    bool started;
    struct sp_grid grid;
    struct sp_buffer scratch;
};

/* The values are copied or written at once. */
SP_MUST_CHECK struct sp_error *sp_table_add(struct sp_table *table, struct sp_row row);
/* Writes what is left, and flushes. */
SP_MUST_CHECK struct sp_error *sp_table_finish(struct sp_table *table);
void sp_table_free(struct sp_table *table);

/* A percentage for a cell: more digits would be noise. */
struct sp_value sp_percent_value(double part, double whole);

void sp_append_json_value(struct sp_buffer *buffer, const struct sp_value *value);
