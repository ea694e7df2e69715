#include "analyze/report/results.h"

#include "analyze/report/table.h"
#include "formats/base/interner.h"
#include "formats/base/text.h"
#include "formats/export/escape.h"

struct results {
    struct sp_result_visitor visitor;
    struct sp_table table;
    SP_VECTOR(struct sp_column) columns;
    struct sp_interner keys, headings;
    size_t printed;
};

static void forget_columns(struct results *results)
{
    sp_table_free(&results->table);
    sp_vector_free(&results->columns);
    sp_interner_free(&results->keys);
    sp_interner_free(&results->headings);
}

static enum sp_column_kind kind_by_name(const char *name)
{
    if (sp_ends_with(name, "function") || strcmp(name, "caller") == 0 ||
        strcmp(name, "callee") == 0)
        return SP_COLUMN_FUNCTION;
    if (strcmp(name, "file") == 0)
        return SP_COLUMN_PATH;
    return SP_COLUMN_PLAIN;
}

/* A repeated name becomes NAME:1, as in SQLite's subqueries, or a JSON reader would drop a value.
 */
static struct sp_error *add_column(struct results *results, const char *name)
{
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    uint32_t key, heading;
    sp_buffer_text(&text, name);
    for (size_t copy = 1;
         sp_buffer_string(&text) && sp_interner_find(&results->keys, text.data, text.size, &key);
         copy++) {
        text.size = 0;
        sp_buffer_printf(&text, "%s:%zu", name, copy);
    }
    SP_TRY(sp_buffer_check(&text));
    SP_TRY(sp_intern(&results->keys, text.data, text.size, &key));
    text.size = 0;
    sp_append_terminal_text(&text, name, strlen(name));
    SP_TRY(sp_buffer_check(&text));
    SP_TRY(sp_intern(&results->headings, text.data, text.size, &heading));
    struct sp_column column = {
        .key = sp_interned_string(&results->keys, key),
        .heading = sp_interned_string(&results->headings, heading),
        .kind = kind_by_name(name),
    };
    return sp_vector_push(&results->columns, column);
}

static struct sp_error *begin_result(struct sp_result_visitor *visitor, const char *const *names,
                                     size_t count)
{
    struct results *results = SP_CONTAINER_OF(visitor, struct results, visitor);
    struct sp_printer *printer = results->table.printer;
    bool is_json = printer->format == SP_FORMAT_JSON;
    forget_columns(results);
    for (size_t i = 0; i < count; i++)
        SP_TRY(add_column(results, names[i]));
    results->table = (struct sp_table){printer, results->columns.items, count, SP_JSON_ELEMENTS,
                                       .row_count = is_json ? results->table.row_count : 0};
    if (results->printed++ && !is_json)
        sp_buffer_byte(&printer->pending, '\n');
    return NULL;
}

static struct sp_error *add_row(struct sp_result_visitor *visitor, const struct sp_value *values)
{
    return sp_table_add(&SP_CONTAINER_OF(visitor, struct results, visitor)->table,
                        (struct sp_row){.values = values});
}

static struct sp_error *end_result(struct sp_result_visitor *visitor)
{
    return sp_table_finish(&SP_CONTAINER_OF(visitor, struct results, visitor)->table);
}

struct sp_error *sp_print_results(struct sp_printer *printer, const struct sp_database *database,
                                  const struct sp_script *script)
{
    __attribute__((cleanup(forget_columns))) struct results results = {
        .visitor = {begin_result, add_row, end_result},
        .table.printer = printer,
    };
    bool is_json = printer->format == SP_FORMAT_JSON;
    if (is_json)
        sp_buffer_byte(&printer->pending, '[');
    SP_TRY(sp_run_script(database, script, &results.visitor));
    if (is_json)
        sp_buffer_text(&printer->pending, results.table.row_count ? "\n]\n" : "]\n");
    return sp_printer_flush(printer);
}
