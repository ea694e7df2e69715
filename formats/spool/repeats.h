/* A compression that only removes repeats. On a timeline's tokens it saves most of what deflate
 * would, in a fraction of the recorder's time. formats/spool/README.md has the format. */
#pragma once

#include "formats/base/buffer.h"

/* Returns the size written, or 0 if that would not be below the input's. `out` has that much room.
 */
size_t sp_repeats_compress(struct sp_bytes input, uint8_t *out);

/* False unless the input expands to exactly `size` bytes. */
bool sp_repeats_expand(struct sp_bytes input, uint8_t *out, size_t size);
