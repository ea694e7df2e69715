/* A source file that the debug information names, as lines. */
#pragma once

#include "analyze/report/report.h"

struct sp_source_file {
    struct sp_buffer path; /* after --source-map; a C string */
    struct sp_buffer text;
    SP_VECTOR(const char *) lines; /* without their ends; line 1 is the first */
    int64_t mtime_ns;
    const char *doubt; /* set by sources.h: why these may not be the lines that were compiled */
};

/* `file` starts zeroed, and needs freeing after a failure too. */
SP_MUST_CHECK struct sp_error *sp_source_file_read(struct sp_source_file *file, const char *path,
                                                   const struct sp_report_options *options);
void sp_source_file_free(struct sp_source_file *file);
