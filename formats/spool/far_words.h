/* The list of words in a sample's far stack. Few words of a stack are addresses, so only those are
 * listed, from the stack's top down: first the top, and then for each word how many words further
 * down it lies, and its value. All are varints. */
#pragma once

#include "formats/base/cursor.h"

struct sp_far_words {
    struct sp_cursor cursor;
    uint64_t address, value; /* of the last word that was read; at first, the top and 0 */
};

static inline struct sp_far_words sp_far_words_over(struct sp_bytes bytes)
{
    struct sp_far_words list = {.cursor = sp_cursor_over(bytes.data, bytes.size)};
    list.address = sp_cursor_varint(&list.cursor);
    return list;
}

/* False at the end. The address may be any: the list comes from outside. */
static inline bool sp_far_words_next(struct sp_far_words *list)
{
    list->address -= sp_cursor_varint(&list->cursor) * sizeof(uint64_t);
    list->value = sp_cursor_varint(&list->cursor);
    return !list->cursor.failed;
}

/* `words` are the `count` that lie just below `top`, highest first. Zeros are left out. */
static inline void sp_far_words_write(struct sp_buffer *list, uint64_t top, const uint64_t *words,
                                      size_t count)
{
    sp_buffer_varint(list, top);
    for (size_t index = 0, listed = 0; index < count; index++) {
        if (SP_LIKELY(!words[index]))
            continue;
        sp_buffer_varint(list, index + 1 - listed);
        sp_buffer_varint(list, words[index]);
        listed = index + 1;
    }
}
