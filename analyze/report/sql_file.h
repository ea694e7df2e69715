/* SQL as editors save it. */
#pragma once

#include "formats/base/buffer.h"

/* Appends UTF-8 text with LF line ends, and ends it with a NUL. It takes a byte order mark, and any
 * kind of line end. `name` is what an error calls the file. */
SP_MUST_CHECK struct sp_error *sp_decode_sql_file(struct sp_bytes bytes, const char *name,
                                                  struct sp_buffer *text);
