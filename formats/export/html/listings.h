/* The source lines and instructions that `export --source` puts in the page: a listing for each
 * sampled function, the costliest first, until they reach a limit. A long function has only the
 * rows around those that were sampled. The page sums the costs itself, for whatever its reader
 * selects, so each frame is told its instruction. */
#pragma once

#include "formats/export/html/tables.h"
#include "formats/profile/listing.h"

enum {
    SP_HTML_MOST_LISTING_BYTES = 8 << 20
};

struct sp_html_source_file {
    const char *const *lines; /* any bytes; line 1 is the first */
    size_t line_count;
    const char *note; /* why it has no lines, or why they may be wrong; else NULL */
};

/* Where the code comes from: an exporter opens no file. */
struct sp_html_code {
    /* Fills an empty `listing`. */
    struct sp_error *(*list)(void *context, uint32_t function_id, struct sp_listing *listing);
    /* `line` is one that the function has in the file, which lives as long as `context`. */
    struct sp_error *(*read)(void *context, const char *path, uint32_t function_id, uint32_t line,
                             struct sp_html_source_file *file);
    void *context;
    size_t functions_left_out; /* by the limit; set by the export */
};

/* Sets `*listings` to the member of that name in page/profile.js. `tables` must have begun with
 * the profile, and have numbered none of its stacks. */
SP_MUST_CHECK struct sp_error *sp_html_list_code(const struct sp_profile *profile,
                                                 struct sp_html_code *code,
                                                 struct sp_html_tables *tables, json_t **listings);
