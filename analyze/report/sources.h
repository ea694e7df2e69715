/* The source files that one report shows. Each is read once, and warned about once if it is missing
 * or does not fit the binary. */
#pragma once

#include "analyze/report/cells.h"
#include "analyze/report/source_file.h"
#include "formats/base/interner.h"

/* Set the first two, and zero the rest. */
struct sp_sources {
    const struct sp_report *report;
    bool may_lack_libraries; /* a library's source that is missing gets no warning */

    struct sp_interner paths;
    SP_VECTOR(struct sp_read_source *) files; /* numbered as `paths` */
};

/* `line` is one that the function has in the file. `*file` lives as long as `sources`, and has no
 * lines if `path` is NULL or cannot be read. */
SP_MUST_CHECK struct sp_error *sp_sources_read(struct sp_sources *sources, const char *path,
                                               uint32_t function_id, uint32_t line,
                                               const struct sp_source_file **file);
void sp_sources_free(struct sp_sources *sources);

/* A line of source as a cell, with its tabs expanded. */
struct sp_value sp_cell_source(struct sp_cells *cells, const char *text);
