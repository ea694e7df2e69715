/* SQL as editors save it. */
#pragma once

#include "formats/base/buffer.h"

/* Appends the text as UTF-8 with LF line ends, and ends it with a NUL. It takes a byte order mark
 * of UTF-8 or UTF-16, and any kind of line end. `name` is what an error calls the file. */
SP_MUST_CHECK struct sp_error *sp_decode_sql_file(struct sp_bytes bytes, const char *name,
                                                  struct sp_buffer *text);
