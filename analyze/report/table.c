#include "analyze/report/table.h"

#include <inttypes.h>
#include <math.h>

#include "formats/export/escape.h"
#include "formats/export/json_writer.h"

enum {
    BAR_CELLS = 10,
    ROWS_ALIGNED_TOGETHER = 10000, /* so that a query of any size needs little memory */
    FLUSH_BYTES = 1 << 16,
    MARKDOWN_NAME_WIDTH = 80,
};

struct sp_value sp_percent_value(double part, double whole)
{
    return sp_real_value(round(sp_percent(part, whole) * 1e4) / 1e4);
}

static void append_number(struct sp_buffer *buffer, const struct sp_value *value)
{
    char digits[32];
    if (value->type != SP_VALUE_REAL) {
        sp_buffer_printf(buffer, "%" PRId64, value->integer);
        return;
    }
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value->real);
        if (strtod(digits, NULL) == value->real)
            break;
    }
    sp_buffer_text(buffer, digits);
    if (!digits[strspn(digits, "-0123456789")])
        sp_buffer_text(buffer, ".0");
}

static bool is_absent(const struct sp_value *value)
{
    return value->type == SP_VALUE_NULL || (value->type == SP_VALUE_REAL && !isfinite(value->real));
}

void sp_append_json_value(struct sp_buffer *buffer, const struct sp_value *value)
{
    if (is_absent(value))
        sp_buffer_text(buffer, "null");
    else if (value->type == SP_VALUE_TEXT)
        sp_append_json_text(buffer, value->text, value->size);
    else if (value->type == SP_VALUE_BOOLEAN)
        sp_buffer_text(buffer, value->integer ? "true" : "false");
    else
        append_number(buffer, value);
}

static void add_json_row(struct sp_table *table, const struct sp_value *values)
{
    struct sp_buffer *out = &table->printer->pending;
    const char *separator = table->row_count ? ",\n  {" : "\n  {";
    for (size_t i = 0; i < table->column_count; i++) {
        const char *key = table->columns[i].key;
        if (!key)
            continue;
        sp_buffer_text(out, separator);
        sp_append_json_text(out, key, strlen(key));
        sp_buffer_text(out, ": ");
        sp_append_json_value(out, &values[i]);
        separator = ", ";
    }
    sp_buffer_byte(out, '}');
}

/* Without values, the header. */
static void add_csv_row(struct sp_table *table, const struct sp_value *values)
{
    struct sp_buffer *out = &table->printer->pending;
    size_t start = out->size;
    const char *separator = "";
    for (size_t i = 0; i < table->column_count; i++) {
        if (!table->columns[i].key)
            continue;
        struct sp_value value = values ? values[i] : sp_text_value(table->columns[i].key);
        sp_buffer_text(out, separator);
        if (value.type == SP_VALUE_TEXT)
            sp_append_csv_field(out, value.text, value.size);
        else if (!is_absent(&value))
            append_number(out, &value);
        separator = ",";
    }
    /* Readers skip an empty line. */
    sp_buffer_text(out, out->size == start ? "\"\"\n" : "\n");
}

static void append_bar(struct sp_buffer *buffer, double percent, bool unicode)
{
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    long length = lround(fmin(fmax(percent, 0), 100) / 100 * BAR_CELLS * 8);
    if (!unicode) {
        for (long cell = 0; cell < (length + 4) / 8; cell++)
            sp_buffer_byte(buffer, '#');
        return;
    }
    for (long cell = 0; cell < length / 8; cell++)
        sp_buffer_text(buffer, "█");
    sp_buffer_text(buffer, eighths[length % 8]);
}

static void append_markdown_name(struct sp_buffer *buffer, const struct sp_column *column,
                                 const char *name)
{
    SP_AUTO_BUFFER struct sp_buffer whole = {0}, shortened = {0};
    sp_append_terminal_text(&whole, name, strlen(name));
    sp_shortener *shorten =
        column->kind == SP_COLUMN_FUNCTION ? sp_shorten_function : sp_shorten_path;
    if (sp_buffer_string(&whole))
        shorten(&shortened, (const char *)whole.data, MARKDOWN_NAME_WIDTH, "…");
    if (!whole.failed && sp_buffer_string(&shortened))
        sp_append_markdown_code(buffer, (const char *)shortened.data);
    else
        buffer->failed = true;
}

static void append_readable(struct sp_buffer *buffer, const struct sp_printer *printer,
                            const struct sp_column *column, const struct sp_value *value)
{
    bool is_name = column->kind == SP_COLUMN_FUNCTION || column->kind == SP_COLUMN_PATH;
    if (value->type == SP_VALUE_NULL)
        return;
    if (value->type == SP_VALUE_TEXT && printer->format != SP_FORMAT_MARKDOWN)
        sp_append_terminal_text(buffer, value->text, value->size);
    else if (value->type == SP_VALUE_TEXT && is_name)
        append_markdown_name(buffer, column, value->text);
    else if (value->type == SP_VALUE_TEXT)
        sp_append_markdown_text(buffer, value->text);
    else if (column->kind == SP_COLUMN_QUANTITY)
        sp_buffer_text(buffer, sp_quantity(column->measure, value->real).text);
    else if (column->kind == SP_COLUMN_CHANGE)
        sp_buffer_text(buffer, sp_signed_quantity(column->measure, value->real).text);
    else if (column->kind == SP_COLUMN_SHARE)
        sp_buffer_text(buffer, sp_quantity(SP_MEASURE_PERCENT, value->real).text);
    else if (column->kind == SP_COLUMN_BAR)
        append_bar(buffer, value->real, printer->unicode);
    else
        append_number(buffer, value);
}

static enum sp_style style_of(const struct sp_column *column, const struct sp_value *value)
{
    if (column->kind != SP_COLUMN_SHARE)
        return column->style;
    if (value->real >= 20)
        return SP_STYLE_RED;
    if (value->real >= 5)
        return SP_STYLE_YELLOW;
    return column->style;
}

static struct sp_error *add_readable_row(struct sp_table *table, struct sp_row row)
{
    struct sp_grid_column *shown = table->grid.columns.items;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct sp_column *column = &table->columns[i];
        const struct sp_value *value = &row.values[i];
        if (!column->heading)
            continue;
        table->scratch.size = 0;
        append_readable(&table->scratch, table->printer, column, value);
        struct sp_grid_cell cell = {
            .lead = column->kind == SP_COLUMN_FUNCTION ? row.lead : NULL,
            .text = sp_buffer_string(&table->scratch),
            .style = row.style ? row.style : style_of(column, value),
        };
        SP_TRY_ALLOC(cell.text);
        SP_TRY(sp_grid_add(&table->grid, cell));
        /* A number is never cut. */
        if (column->kind == SP_COLUMN_PLAIN && value->type && value->type != SP_VALUE_TEXT) {
            shown->right_aligned = true;
            shown->shorten = NULL;
        }
        shown++;
    }
    return NULL;
}

static bool has_key(const struct sp_column *column, const char *key)
{
    return column->key && strcmp(column->key, key) == 0;
}

static struct sp_error *note_subject(const struct sp_table *table, const struct sp_value *values)
{
    struct sp_printer *printer = table->printer;
    struct sp_row_subject subject = {.pid = SP_UNKNOWN, .tid = SP_UNKNOWN};
    for (size_t i = 0; i < table->column_count; i++) {
        const struct sp_column *column = &table->columns[i];
        const char **text = NULL;
        if (!column->heading || values[i].type == SP_VALUE_NULL)
            continue;
        if (has_key(column, "pid"))
            subject.pid = values[i].integer;
        else if (has_key(column, "tid"))
            subject.tid = values[i].integer;
        else if (has_key(column, "function") || has_key(column, "other_function"))
            text = &subject.function;
        else if (has_key(column, "module") || has_key(column, "other_module"))
            text = &subject.module;
        if (text) {
            *text = sp_arena_string(&printer->row_texts, values[i].text);
            SP_TRY_ALLOC(*text);
        }
    }
    return sp_vector_push(&printer->rows, subject);
}

/* NULL for a column that is never cut. */
static sp_shortener *shortener_of(enum sp_column_kind kind)
{
    switch (kind) {
    case SP_COLUMN_FUNCTION:
        return sp_shorten_function;
    case SP_COLUMN_PATH:
        return sp_shorten_path;
    case SP_COLUMN_PLAIN:
        return sp_shorten_text;
    default:
        return NULL;
    }
}

static struct sp_error *add_grid_column(struct sp_grid *grid, const struct sp_column *column)
{
    enum sp_column_kind kind = column->kind;
    struct sp_grid_column shown = {
        .heading = column->heading,
        .shorten = shortener_of(kind),
        .spare = column->spare,
        .omit_if_empty = column->omit_if_empty,
        .principal = kind == SP_COLUMN_FUNCTION || column->roomy,
    };
    shown.right_aligned = !shown.shorten && kind != SP_COLUMN_BAR;
    return sp_vector_push(&grid->columns, shown);
}

static struct sp_error *start(struct sp_table *table)
{
    if (table->started)
        return NULL;
    table->started = true;
    if (table->printer->format == SP_FORMAT_CSV)
        add_csv_row(table, NULL);
    if (table->printer->format == SP_FORMAT_JSON && table->json_shape != SP_JSON_ELEMENTS)
        sp_buffer_byte(&table->printer->pending, '[');
    for (size_t i = 0; i < table->column_count && sp_printer_is_prose(table->printer); i++)
        if (table->columns[i].heading)
            SP_TRY(add_grid_column(&table->grid, &table->columns[i]));
    return NULL;
}

struct sp_error *sp_table_add(struct sp_table *table, struct sp_row row)
{
    struct sp_printer *printer = table->printer;
    SP_TRY(start(table));
    if (printer->format == SP_FORMAT_JSON)
        add_json_row(table, row.values);
    else if (printer->format == SP_FORMAT_CSV)
        add_csv_row(table, row.values);
    else
        SP_TRY(add_readable_row(table, row));
    if (printer->is_screen)
        SP_TRY(note_subject(table, row.values));
    table->row_count++;
    if (sp_printer_is_prose(printer) && table->row_count % ROWS_ALIGNED_TOGETHER == 0)
        return sp_grid_write(&table->grid, printer);
    if (printer->pending.size >= FLUSH_BYTES || printer->pending.failed)
        return sp_printer_flush(printer);
    return NULL;
}

struct sp_error *sp_table_finish(struct sp_table *table)
{
    struct sp_printer *printer = table->printer;
    SP_TRY(start(table));
    if (sp_printer_is_prose(printer))
        SP_TRY(sp_grid_write(&table->grid, printer));
    if (printer->format == SP_FORMAT_MARKDOWN)
        sp_buffer_byte(&printer->pending, '\n');
    if (printer->format == SP_FORMAT_JSON && table->json_shape != SP_JSON_ELEMENTS)
        sp_buffer_printf(&printer->pending, "%s]%s", table->row_count ? "\n" : "",
                         table->json_shape == SP_JSON_DOCUMENT ? "\n" : "");
    return sp_printer_flush(printer);
}

void sp_table_free(struct sp_table *table)
{
    sp_grid_free(&table->grid);
    sp_buffer_free(&table->scratch);
}
