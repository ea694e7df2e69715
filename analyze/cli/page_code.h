/* `export --source`: reads the source files and binaries whose code goes into the page. */
#pragma once

#include "analyze/report/report.h"
#include "formats/export/output.h"

/* Of `report` it uses the database, the search, the source maps and the profile, whose stacks must
 * be loaded. It says on stderr what the page lacks. The caller flushes `output`. */
SP_MUST_CHECK struct sp_error *sp_cli_write_page_with_code(const struct sp_report *report,
                                                           bool with_command_lines,
                                                           struct sp_output *output);
