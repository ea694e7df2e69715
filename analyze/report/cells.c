#include "analyze/report/cells.h"

#include <assert.h>
#include <stdarg.h>

void sp_cells_put(struct sp_cells *cells, struct sp_value value, struct sp_column column)
{
    assert(cells->count < SP_MOST_CELLS);
    cells->columns[cells->count] = column;
    cells->values[cells->count++] = value;
    cells->table.columns = cells->columns;
    cells->table.column_count = cells->count;
}

struct sp_value sp_cell_text(struct sp_cells *cells, const char *format, ...)
{
    va_list arguments;
    char *formatted;
    va_start(arguments, format);
    SP_AUTO_FREE char *text = vasprintf(&formatted, format, arguments) < 0 ? NULL : formatted;
    va_end(arguments);
    const char *kept = text ? sp_arena_string(&cells->texts, text) : NULL;
    if (!kept)
        cells->failed = true;
    return sp_text_value(kept);
}

struct sp_error *sp_cells_end_row(struct sp_cells *cells)
{
    SP_TRY_ALLOC(!cells->failed);
    SP_TRY(sp_table_add(&cells->table, (struct sp_row){cells->values, cells->style, cells->lead}));
    sp_arena_free(&cells->texts);
    cells->count = 0;
    cells->style = SP_STYLE_PLAIN;
    cells->lead = NULL;
    return NULL;
}

struct sp_error *sp_cells_end_section(struct sp_cells *cells)
{
    if (!sp_printer_is_prose(cells->table.printer))
        return NULL;
    SP_TRY(sp_table_finish(&cells->table));
    sp_table_free(&cells->table);
    cells->table = (struct sp_table){.printer = cells->table.printer};
    return NULL;
}

struct sp_error *sp_cells_finish(struct sp_cells *cells)
{
    return sp_table_finish(&cells->table);
}

void sp_cells_free(struct sp_cells *cells)
{
    sp_table_free(&cells->table);
    sp_arena_free(&cells->texts);
}
