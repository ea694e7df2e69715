/* The JSON of every report and export. jansson encodes it, a value or a row at a time, into a
 * buffer, so that output of any size can be streamed. A failure is the buffer's.
 *
 * Beyond what JSON demands, every character that a terminal could act on is written as \uNNNN. */
#pragma once

#include <jansson.h>

#include "formats/base/buffer.h"

/* A string with its quotes. `text` is any bytes: one that is not UTF-8 becomes the text \xNN. */
void sp_append_json_text(struct sp_buffer *buffer, const char *text, size_t size);
/* The same for a C string, or null for NULL. */
void sp_append_json_string(struct sp_buffer *buffer, const char *text);

/* The object or array that json_pack makes of these, without its outer braces or brackets.
 * Do not use the `*` formats: without memory, jansson drops such a member and reports nothing. */
void sp_append_json(struct sp_buffer *buffer, const char *format, ...);

/* Any value. NULL, which jansson's constructors give without memory, is a failure. */
void sp_append_json_tree(struct sp_buffer *buffer, const json_t *value);

/* Appends `item`, which it takes over. If that fails or either is NULL, `*array` becomes NULL, so
 * only the finished array needs a check. */
void sp_json_push(json_t **array, json_t *item);
