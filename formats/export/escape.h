/* A name is any bytes, and stays text wherever a report goes. Each function appends valid UTF-8
 * that holds no raw control character but where the format needs it; other bytes become \xNN. */
#pragma once

#include "formats/base/buffer.h"

/* A control character, or one that reorders text or breaks a line. */
bool sp_acts_on_terminal(uint32_t code);

/* Those are written as bytes too. */
void sp_append_terminal_text(struct sp_buffer *buffer, const char *text, size_t size);

/* One RFC 4180 field. What a spreadsheet would take for a formula gets an apostrophe in front.
 * Tabs and line ends are kept, inside quotes. */
void sp_append_csv_field(struct sp_buffer *buffer, const char *text, size_t size);

/* Keeps every character, also NUL, for a format that has its own way to write them. */
void sp_append_valid_text(struct sp_buffer *buffer, const char *text, size_t size);

/* Words for a paragraph, and a code span for a table's cell. */
void sp_append_markdown_text(struct sp_buffer *buffer, const char *text);
void sp_append_markdown_code(struct sp_buffer *buffer, const char *text);
