/* Fitting text into cells of one width: a terminal's, or the SVG's. Names are shortened in one way
 * everywhere, so that a reader knows them again. The text has no control characters. */
#pragma once

#include "formats/base/buffer.h"

size_t sp_text_width(const char *text);

/* How many of the first bytes fit in `width` cells. */
size_t sp_prefix_within(const char *text, size_t width);

/* Each appends `text` whole if it fits, and otherwise at most `width` cells with `ellipsis` for
 * what is left out. */
typedef void sp_shortener(struct sp_buffer *buffer, const char *text, size_t width,
                          const char *ellipsis);

/* Keeps the start. */
sp_shortener sp_shorten_text;
/* Keeps the end. */
sp_shortener sp_shorten_path;
/* Drops template arguments, innermost first, then the outer scopes, and only then cuts the name. */
sp_shortener sp_shorten_function;

/* Keeps `kept` levels of angle brackets. What is inside the next level becomes `ellipsis`. */
void sp_drop_templates(struct sp_buffer *buffer, const char *name, size_t kept,
                       const char *ellipsis);
