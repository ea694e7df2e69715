/* A table filled by naming each value's column beside it, so that the two cannot drift apart. Every
 * row puts the same columns. */
#pragma once

#include "analyze/report/table.h"

enum {
    SP_MOST_CELLS = 40
};

/* Set `table.printer`, and zero the rest. */
struct sp_cells {
    struct sp_table table;
    enum sp_style style; /* of this row, as in sp_row */
    const char *lead;

    struct sp_column columns[SP_MOST_CELLS];
    struct sp_value values[SP_MOST_CELLS];
    size_t count;
    struct sp_arena texts;
    bool failed;
};

void sp_cells_put(struct sp_cells *cells, struct sp_value value, struct sp_column column);
#define SP_PUT(cells, value, ...) sp_cells_put(cells, value, (struct sp_column){__VA_ARGS__})

/* Text that lasts until the row ends. */
SP_PRINTF(2) struct sp_value sp_cell_text(struct sp_cells *cells, const char *format, ...);

SP_MUST_CHECK struct sp_error *sp_cells_end_row(struct sp_cells *cells);
/* People get the rows so far as a table of their own. In CSV and JSON the table goes on. */
SP_MUST_CHECK struct sp_error *sp_cells_end_section(struct sp_cells *cells);
/* Call it after putting a blank row, not ended, which gives the columns of a table without rows. */
SP_MUST_CHECK struct sp_error *sp_cells_finish(struct sp_cells *cells);
void sp_cells_free(struct sp_cells *cells);
#define SP_AUTO_CELLS __attribute__((cleanup(sp_cells_free)))
