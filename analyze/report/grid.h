/* Cells of printable text, aligned in columns that share the terminal's width. Rows are held
 * until they are written, because a width depends on all of them. In a narrow terminal the spare
 * columns go first, and then names are shortened. */
#pragma once

#include "analyze/report/printer.h"
#include "formats/base/arena.h"
#include "formats/base/vector.h"
#include "formats/export/shorten.h"

/* A column no sparer than this stays for as long as the names remain legible. */
enum {
    SP_WORTH_SHORTER_NAMES = 2
};

struct sp_grid_column {
    const char *heading;
    sp_shortener *shorten; /* NULL if the cells must stay whole */
    unsigned spare;        /* as in sp_column */
    bool omit_if_empty, right_aligned;
    bool principal; /* gets the larger share of the room */

    size_t widest, widest_lead, width;
    bool hidden;
};

struct sp_grid_cell {
    const char *lead; /* never cut, so that the texts after it stay in line */
    const char *text;
    enum sp_style style;
};

/* A zeroed grid has no columns. */
struct sp_grid {
    SP_VECTOR(struct sp_grid_column) columns;
    SP_VECTOR(struct sp_grid_cell) cells;
    struct sp_arena texts;
    bool headed;
};

/* Cells come row by row, and are copied. `lead` may be NULL. */
SP_MUST_CHECK struct sp_error *sp_grid_add(struct sp_grid *grid, struct sp_grid_cell cell);
/* Writes and forgets the rows so far. The first call writes the headings. */
SP_MUST_CHECK struct sp_error *sp_grid_write(struct sp_grid *grid, struct sp_printer *printer);
void sp_grid_free(struct sp_grid *grid);
