/* Names are arbitrary bytes. These make them fit to show. */
#pragma once

#include "formats/base/buffer.h"

/* The length of the valid UTF-8 sequence at the start of `text`, or 0. `code_point` may be NULL. */
size_t sp_utf8_decode(const char *text, size_t size, uint32_t *code_point);

bool sp_is_utf8(const char *text);

/* Appends valid UTF-8: any other byte becomes the four characters \xNN. */
void sp_append_utf8(struct sp_buffer *buffer, const char *text);

/* The same, and control characters become \xNN too, so that a terminal obeys none of it. */
void sp_append_printable(struct sp_buffer *buffer, const char *text);

/* Writes 2 * size lower-case digits and a NUL. */
void sp_format_hex(char *out, const uint8_t *bytes, size_t size);

/* What follows the last slash. */
const char *sp_base_name(const char *path);

bool sp_starts_with(const char *text, const char *prefix);
bool sp_ends_with(const char *text, const char *suffix);
