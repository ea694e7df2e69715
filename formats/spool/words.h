/* Codes an array of 64-bit words against what the array held before: as 16-bit tokens, and literal
 * bytes for what nothing predicts. The arrays need no alignment. */
#pragma once

#include "formats/base/cursor.h"

enum {
    SP_DICTIONARY_BITS = 15,
    SP_PREFIX_BITS = 12
};

/* Zeroed at the start of each chunk. */
struct sp_word_memory {
    uint64_t dictionary[1 << SP_DICTIONARY_BITS]; /* recent words, by hash */
    uint64_t prefixes[1 << SP_PREFIX_BITS];       /* their upper 48 bits, by hash */
};

/* Appends what turns `previous` into `words`, and makes it so. */
void sp_words_encode(struct sp_word_memory *memory, void *previous, const void *words, size_t count,
                     struct sp_buffer *tokens, struct sp_buffer *literals);

/* Updates `words`. Malformed input fails `tokens`. */
void sp_words_decode(struct sp_word_memory *memory, void *words, size_t count,
                     struct sp_cursor *tokens, struct sp_cursor *literals);
