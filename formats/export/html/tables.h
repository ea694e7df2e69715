/* Numbers the threads, stacks, frames and functions that the page's samples use, and no others, so
 * a filtered page gives away nothing that it does not show. page/profile.js reads the result. */
#pragma once

#include "formats/base/interner.h"
#include "formats/base/map.h"
#include "formats/profile/profile.h"

/* A zeroed one is empty. */
struct sp_html_tables {
    struct sp_buffer threads, functions; /* JSON arrays, without their brackets */
    struct sp_buffer frames, points;     /* LEB128 numbers */
    struct sp_interner strings, function_keys, frame_keys;
    size_t thread_count;

    /* The stacks make a tree, whose root is point 0. This gives a point by its parent and frame. */
    struct sp_map children;

    /* From the ids of `profile` to numbers. */
    const struct sp_profile *profile;
    const uint32_t *matches;
    struct sp_map thread_numbers, stack_numbers, frame_numbers;
    size_t first_run;
};

/* Later ids are this profile's. Its selected runs are numbered from `first_run`. `matches` is as in
 * html.h, or NULL. */
SP_MUST_CHECK struct sp_error *sp_html_tables_begin(struct sp_html_tables *tables,
                                                    const struct sp_profile *profile,
                                                    const uint32_t *matches, size_t first_run);
SP_MUST_CHECK struct sp_error *sp_html_number_thread(struct sp_html_tables *tables,
                                                     const struct sp_profile_sample *sample,
                                                     uint32_t *number);
/* Gives the point at which the stack ends. */
SP_MUST_CHECK struct sp_error *sp_html_number_stack(struct sp_html_tables *tables,
                                                    const struct sp_profile_sample *sample,
                                                    uint32_t *point);
void sp_html_tables_free(struct sp_html_tables *tables);

/* Appends a JSON string that is safe inside a script element and shows its control characters.
 * `text` is any bytes; NULL gives "". */
void sp_html_append_string(struct sp_buffer *buffer, const char *text);
