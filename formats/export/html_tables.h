/* Numbers the threads, stacks, frames and functions that the page's samples use, and no others, so
 * a filtered page gives away nothing that it does not show. page/profile.js reads the result. */
#pragma once

#include "formats/base/interner.h"
#include "formats/base/map.h"
#include "formats/export/profile.h"

/* A zeroed one is empty. */
struct sp_html_tables {
    struct sp_buffer threads, functions; /* JSON arrays, without their brackets */
    struct sp_buffer frames, stacks;     /* LEB128 numbers */
    struct sp_interner strings, function_keys, frame_keys;
    size_t thread_count, stack_count, stack_frame_count;

    /* The stacks as a tree, so that each is written as a part of an earlier one and a tail. */
    struct sp_map child_of_node;
    SP_VECTOR(uint32_t) first_stack_of_node;

    /* From the ids of `profile` to numbers. */
    const struct sp_profile *profile;
    const uint32_t *matches;
    struct sp_map thread_numbers, stack_numbers, frame_numbers;
    size_t first_run;

    SP_VECTOR(uint32_t) path;
};

/* Later ids are this profile's. Its selected runs are numbered from `first_run`. `matches` is as in
 * html.h, or NULL. */
SP_MUST_CHECK struct sp_error *sp_html_tables_begin(struct sp_html_tables *tables,
                                                    const struct sp_profile *profile,
                                                    const uint32_t *matches, size_t first_run);
SP_MUST_CHECK struct sp_error *sp_html_number_thread(struct sp_html_tables *tables,
                                                     const struct sp_profile_sample *sample,
                                                     uint32_t *number);
SP_MUST_CHECK struct sp_error *sp_html_number_stack(struct sp_html_tables *tables,
                                                    const struct sp_profile_sample *sample,
                                                    uint32_t *number);
void sp_html_tables_free(struct sp_html_tables *tables);

/* Appends a JSON string that is safe inside a script element and shows its control characters.
 * `text` is any bytes; NULL gives "". */
void sp_html_append_string(struct sp_buffer *buffer, const char *text);
