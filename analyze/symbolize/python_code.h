/* Reads what the recorder has copied of a CPython code object: its strings, which are arrays of
 * characters of one width, and its line table, whose format is the same from 3.11 to 3.14. */
#pragma once

#include "formats/base/buffer.h"

/* Appends it as UTF-8. A byte that Python could not decode in a file's name is that byte again. */
void sp_python_append_text(struct sp_buffer *text, struct sp_bytes characters, uint32_t width);

/* The line of the instruction with that index; 0 if it has none, or lies past the table. */
uint32_t sp_python_line(struct sp_bytes line_table, uint32_t first_line, uint64_t instruction);
