/* .debug_line. A split unit answers with its skeleton's table. */
#pragma once

#include "analyze/dwarf/unit.h"

void sp_line_table_destroy(struct sp_line_table *table);

/* The path of a file number, joined to its directories, or NULL. It lives as long as the unit. */
SP_MUST_CHECK struct sp_error *sp_unit_file(struct sp_unit *unit, uint64_t number,
                                            const char **path);

/* NULL and 0 where unknown. */
SP_MUST_CHECK struct sp_error *sp_unit_line(struct sp_unit *unit, uint64_t address,
                                            const char **path, uint32_t *line);

/* Where a function's prologue is over: at its second line, or at its second row if it has only one
 * line. 0 if it has neither. */
SP_MUST_CHECK struct sp_error *sp_unit_body_start(struct sp_unit *unit, uint64_t entry,
                                                  uint64_t function_end, uint64_t *start);

/* Drops "." and "NAME/.." in place, so that units agree on a header's path. */
void sp_tidy_path(char *path);
