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

/* `*last` is the address of the word before, which starts as the top. */
static inline void sp_far_words_append(struct sp_buffer *list, uint64_t *last, uint64_t address,
                                       uint64_t value)
{
    sp_buffer_varint(list, (*last - address) / sizeof(uint64_t));
    sp_buffer_varint(list, value);
    *last = address;
}
