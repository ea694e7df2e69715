/* Compresses what passes to an output into one gzip member. */
#pragma once

#include <zlib.h>

#include "formats/export/output.h"

/* Zeroed, it is closed. */
struct sp_gzip {
    struct sp_buffer buffer; /* append here, and drain as for an output */
    struct sp_output *output;
    z_stream stream;
};

SP_MUST_CHECK struct sp_error *sp_gzip_open(struct sp_gzip *gzip, struct sp_output *output);
SP_MUST_CHECK struct sp_error *sp_gzip_drain(struct sp_gzip *gzip);
SP_MUST_CHECK struct sp_error *sp_gzip_finish(struct sp_gzip *gzip);
void sp_gzip_free(struct sp_gzip *gzip);
