#include "analyze/report/grid.h"

enum {
    GAP = 2,
    LEAST_CELL = 8,
    TIGHT_CELL = 9,
    COMFORTABLE_CELL = 14,
    PRINCIPAL_SHARE = 3,
    MOST_PADDING = 100, /* without a limit on width, one long name must not push out every row */
};

struct sp_error *sp_grid_add(struct sp_grid *grid, struct sp_grid_cell cell)
{
    struct sp_grid_column *column = &grid->columns.items[grid->cells.count % grid->columns.count];
    cell.text = sp_arena_string(&grid->texts, cell.text);
    SP_TRY_ALLOC(cell.text);
    if (cell.lead)
        cell.lead = sp_arena_string(&grid->texts, cell.lead);
    else
        cell.lead = "";
    SP_TRY_ALLOC(cell.lead);
    size_t width = sp_text_width(cell.lead) + sp_text_width(cell.text);
    column->widest = SP_MAX(column->widest, width);
    column->widest_lead = SP_MAX(column->widest_lead, sp_text_width(cell.lead));
    return sp_vector_push(&grid->cells, cell);
}

/* Gives each column at most `cap` cells for each of its shares, and returns a line's width. */
static size_t apply_cap(struct sp_grid *grid, size_t cap)
{
    size_t total = 0;
    SP_FOR_EACH (column, &grid->columns) {
        size_t most = column->principal ? cap * PRINCIPAL_SHARE : SP_MAX(cap, LEAST_CELL);
        most += column->widest_lead;
        size_t width = column->shorten ? SP_MIN(column->widest, most) : column->widest;
        column->width = SP_MAX(width, sp_text_width(column->heading));
        if (!column->hidden)
            total += column->width + GAP;
    }
    if (total)
        return total - GAP;
    return 0;
}

static void drop_spare_columns(struct sp_grid *grid, size_t line_width)
{
    for (;;) {
        struct sp_grid_column *sparest = NULL;
        SP_FOR_EACH (column, &grid->columns)
            if (!column->hidden && column->spare > (sparest ? sparest->spare : 0))
                sparest = column;
        if (!sparest)
            return;
        size_t cap = sparest->spare <= SP_WORTH_SHORTER_NAMES ? TIGHT_CELL : COMFORTABLE_CELL;
        if (apply_cap(grid, cap) <= line_width)
            return;
        sparest->hidden = true;
    }
}

static void share_width(struct sp_grid *grid, size_t line_width)
{
    size_t cap = line_width;
    size_t used = apply_cap(grid, cap);
    while (used > line_width && cap > LEAST_CELL / PRINCIPAL_SHARE + 1) {
        cap--;
        used = apply_cap(grid, cap);
    }
    SP_FOR_EACH (column, &grid->columns) {
        if (column->principal && used < line_width && column->widest > column->width) {
            size_t extra = SP_MIN(line_width - used, column->widest - column->width);
            column->width += extra;
            used += extra;
        }
    }
}

static void shorten_cell(struct sp_buffer *lead, struct sp_buffer *text,
                         const struct sp_grid_column *column, const struct sp_grid_cell *cell,
                         const struct sp_printer *printer)
{
    sp_buffer_text(lead, cell->lead);
    if (!printer->width || !column->shorten) {
        sp_buffer_text(text, cell->text);
        return;
    }
    size_t room = column->width - SP_MIN(sp_text_width(cell->lead), column->width);
    column->shorten(text, cell->text, room, sp_printer_ellipsis(printer));
}

/* A shortened name is often well short of its room, which other columns can then have. */
static struct sp_error *give_back_room(struct sp_grid *grid, size_t index,
                                       const struct sp_printer *printer)
{
    struct sp_grid_column *column = &grid->columns.items[index];
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    column->widest = 0;
    for (; index < grid->cells.count; index += grid->columns.count) {
        text.size = 0;
        shorten_cell(&text, &text, column, &grid->cells.items[index], printer);
        SP_TRY_ALLOC(sp_buffer_string(&text));
        column->widest = SP_MAX(column->widest, sp_text_width((const char *)text.data));
    }
    return NULL;
}

static struct sp_error *fit(struct sp_grid *grid, const struct sp_printer *printer)
{
    if (!printer->width) {
        SP_FOR_EACH (column, &grid->columns) {
            size_t width = SP_MAX(column->widest, sp_text_width(column->heading));
            column->width = SP_MIN(width, MOST_PADDING);
        }
        return NULL;
    }
    if (!grid->headed)
        drop_spare_columns(grid, printer->width);
    share_width(grid, printer->width);
    for (size_t i = 0; i < grid->columns.count; i++)
        if (grid->columns.items[i].principal)
            SP_TRY(give_back_room(grid, i, printer));
    share_width(grid, printer->width);
    return NULL;
}

static void append_styled(struct sp_printer *printer, enum sp_style style, const char *text)
{
    if (!*text)
        return;
    sp_print_begin_style(printer, style);
    sp_buffer_text(&printer->pending, text);
    sp_print_end_style(printer, style);
}

static struct sp_error *write_line(const struct sp_grid *grid, const struct sp_grid_cell *cells,
                                   struct sp_printer *printer)
{
    SP_AUTO_BUFFER struct sp_buffer lead_buffer = {0}, text_buffer = {0};
    size_t owed = 0; /* spaces, written only if something follows them */
    if (cells && printer->is_screen)
        sp_buffer_byte(&printer->pending, SP_ROW_MARK);
    SP_FOR_EACH (column, &grid->columns) {
        const struct sp_grid_cell heading = {"", column->heading, SP_STYLE_BOLD};
        const struct sp_grid_cell *cell = cells ? cells++ : &heading;
        if (column->hidden)
            continue;
        lead_buffer.size = text_buffer.size = 0;
        shorten_cell(&lead_buffer, &text_buffer, column, cell, printer);
        const char *lead = sp_buffer_string(&lead_buffer), *text = sp_buffer_string(&text_buffer);
        SP_TRY_ALLOC(lead && text);
        size_t width = sp_text_width(lead) + sp_text_width(text);
        size_t padding = column->width > width ? column->width - width : 0;
        if (column->right_aligned)
            owed += padding;
        if (*lead || *text) {
            sp_print_spaces(printer, owed);
            owed = 0;
        }
        append_styled(printer, SP_STYLE_DIM, lead);
        append_styled(printer, cell->style, text);
        owed += GAP;
        if (!column->right_aligned)
            owed += padding;
    }
    sp_buffer_byte(&printer->pending, '\n');
    return NULL;
}

static void write_markdown(struct sp_grid *grid, struct sp_buffer *out)
{
    for (int line = 0; line < 2 && !grid->headed; line++) {
        SP_FOR_EACH (column, &grid->columns) {
            const char *rule = column->right_aligned ? "--:" : "---";
            if (!column->hidden)
                sp_buffer_printf(out, "| %s ", line ? rule : column->heading);
        }
        sp_buffer_text(out, "|\n");
    }
    for (size_t i = 0; i < grid->cells.count; i++) {
        if (!grid->columns.items[i % grid->columns.count].hidden)
            sp_buffer_printf(out, "| %s ", grid->cells.items[i].text);
        if ((i + 1) % grid->columns.count == 0)
            sp_buffer_text(out, "|\n");
    }
}

struct sp_error *sp_grid_write(struct sp_grid *grid, struct sp_printer *printer)
{
    if (!grid->headed)
        SP_FOR_EACH (column, &grid->columns)
            column->hidden = column->omit_if_empty && !column->widest;
    if (printer->format == SP_FORMAT_MARKDOWN) {
        write_markdown(grid, &printer->pending);
    } else {
        SP_TRY(fit(grid, printer));
        if (!grid->headed)
            SP_TRY(write_line(grid, NULL, printer));
        for (size_t first = 0; first < grid->cells.count; first += grid->columns.count)
            SP_TRY(write_line(grid, &grid->cells.items[first], printer));
    }
    grid->headed = true;
    grid->cells.count = 0;
    sp_arena_free(&grid->texts);
    return sp_printer_flush(printer);
}

void sp_grid_free(struct sp_grid *grid)
{
    sp_vector_free(&grid->columns);
    sp_vector_free(&grid->cells);
    sp_arena_free(&grid->texts);
}
