/* Writes an element of the page that holds numbers: LEB128, deflated, in base64. Samples and
 * stacks are most of a page, and take a few bytes each in this form. It is written as it comes,
 * so memory does not follow its size. */
#pragma once

#include <zlib.h>

#include "formats/export/output.h"

/* A zeroed one may be freed. It must not move once begun. */
struct sp_html_numbers {
    struct sp_buffer waiting; /* the caller appends to this with sp_buffer_varint */
    struct sp_buffer deflated;
    struct sp_output *output;
    z_stream stream;
};

SP_MUST_CHECK struct sp_error *sp_html_numbers_begin(struct sp_html_numbers *numbers,
                                                     const char *id, struct sp_output *output);
/* Writes if enough is waiting. */
SP_MUST_CHECK struct sp_error *sp_html_numbers_drain(struct sp_html_numbers *numbers);
SP_MUST_CHECK struct sp_error *sp_html_numbers_end(struct sp_html_numbers *numbers);
void sp_html_numbers_free(struct sp_html_numbers *numbers);
#define SP_AUTO_HTML_NUMBERS __attribute__((cleanup(sp_html_numbers_free)))
