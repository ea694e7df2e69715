/* What the far stack's bytes hold in a sample of C that Go has called: three lists of the kind in
 * far_words.h, whose addresses are offsets. Any of them may be empty. */
#pragma once

#include "formats/spool/far_words.h"

struct sp_goroutine_reads {
    /* The calls of C that the copy seems to hold. The top is the copy's size. Each word lies where
     * a return address into runtime.asmcgocall does, and is how much of its stack the goroutine
     * used at that call. */
    struct sp_bytes calls;
    /* The goroutine's return addresses, while it was in some call of C. The top is how much of its
     * stack it used. */
    struct sp_bytes after, before;
    uint64_t lead_ns; /* how long before the sample the last list was read */
};

static inline void sp_append_sized_list(struct sp_buffer *bytes, const struct sp_buffer *list)
{
    sp_buffer_varint(bytes, list->size);
    sp_buffer_append(bytes, list->data, list->size);
}

static inline struct sp_bytes sp_take_sized_list(struct sp_cursor *cursor)
{
    struct sp_cursor list = sp_cursor_slice(cursor, sp_cursor_varint(cursor));
    return (struct sp_bytes){list.data, list.size};
}

/* The lists that are not there are empty. */
static inline struct sp_goroutine_reads sp_goroutine_reads_in(struct sp_bytes bytes)
{
    struct sp_cursor cursor = sp_cursor_over(bytes.data, bytes.size);
    struct sp_goroutine_reads reads;
    reads.calls = sp_take_sized_list(&cursor);
    reads.after = sp_take_sized_list(&cursor);
    reads.before = sp_take_sized_list(&cursor);
    reads.lead_ns = sp_cursor_varint(&cursor);
    return reads;
}
