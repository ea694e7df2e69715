#include "formats/spool/repeats.h"

#include "formats/base/cursor.h"

enum {
    SHORTEST_MATCH = 4,
    LONGEST_IN_NIBBLE = 15,
    TABLE_BITS = 15,
    /* The search takes a longer stride after each this many bytes without a match, so that noise
     * costs little. */
    STRIDE_SHIFT = 7,
    /* A step's lengths, distance and control byte are no longer. */
    LONGEST_FRAMING = 16,
    /* Short copies are made this long where there is room, which spares a call. */
    SHORT_COPY = 16,
};

static inline uint32_t four_bytes(const uint8_t *at)
{
    uint32_t bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* An entry holds the low 16 bits of a position, which is all that a distance has. */
static inline uint16_t *entry_for(uint16_t *table, const uint8_t *at)
{
    return &table[four_bytes(at) * 2654435761U >> (32 - TABLE_BITS)];
}

static inline size_t common_length(const uint8_t *a, const uint8_t *b, size_t most)
{
    size_t length = 0;
    for (uint64_t left, right; length + sizeof left <= most; length += sizeof left) {
        memcpy(&left, a + length, sizeof left);
        memcpy(&right, b + length, sizeof right);
        if (left != right)
            return length + (size_t)__builtin_ctzll(left ^ right) / 8;
    }
    return length;
}

static inline uint8_t *put_excess(uint8_t *out, size_t length)
{
    if (length < LONGEST_IN_NIBBLE)
        return out;
    for (length -= LONGEST_IN_NIBBLE; length >= 0x80; length >>= 7)
        *out++ = (uint8_t)(length | 0x80);
    *out++ = (uint8_t)length;
    return out;
}

static inline uint8_t *put_plain(uint8_t *out, const uint8_t *plain, size_t count, size_t match)
{
    *out++ = (uint8_t)(SP_MIN(count, LONGEST_IN_NIBBLE) << 4 | SP_MIN(match, LONGEST_IN_NIBBLE));
    return mempcpy(put_excess(out, count), plain, count);
}

size_t sp_repeats_compress(struct sp_bytes input, uint8_t *out)
{
    uint16_t table[1 << TABLE_BITS] = {0};
    const uint8_t *in = input.data;
    uint8_t *next = out;
    size_t plain = 0;
    for (size_t at = 1; at + SHORTEST_MATCH <= input.size;) {
        uint16_t *entry = entry_for(table, in + at);
        size_t from = at - (uint16_t)(at - *entry);
        *entry = (uint16_t)at;
        if (from == at || four_bytes(in + from) != four_bytes(in + at)) {
            at += 1 + ((at - plain) >> STRIDE_SHIFT);
            continue;
        }
        size_t end = at + SHORTEST_MATCH;
        end += common_length(in + from + SHORTEST_MATCH, in + end, input.size - end);
        for (; at > plain && from && in[at - 1] == in[from - 1]; at--)
            from--;
        if ((size_t)(next - out) + at - plain + LONGEST_FRAMING >= input.size)
            return 0;
        next = put_plain(next, in + plain, at - plain, end - at - SHORTEST_MATCH);
        next = mempcpy(next, &(uint16_t){(uint16_t)(at - from)}, sizeof(uint16_t));
        next = put_excess(next, end - at - SHORTEST_MATCH);
        if (end + SHORTEST_MATCH <= input.size)
            *entry_for(table, in + end - 2) = (uint16_t)(end - 2);
        plain = at = end;
    }
    if ((size_t)(next - out) + input.size - plain + LONGEST_FRAMING >= input.size)
        return 0;
    return (size_t)(put_plain(next, in + plain, input.size - plain, 0) - out);
}

static inline uint64_t take_length(struct sp_cursor *in, unsigned nibble)
{
    return nibble < LONGEST_IN_NIBBLE ? nibble : nibble + (uint64_t)(uint32_t)sp_cursor_varint(in);
}

/* `slack` bytes can be both read and written. */
static inline void copy_apart(uint8_t *to, const uint8_t *from, size_t count, size_t slack)
{
    if (count <= SHORT_COPY && slack >= SHORT_COPY)
        memcpy(to, from, SHORT_COPY);
    else
        memcpy(to, from, count);
}

/* Nearly every step is short, and far from the ends. Such a step needs no check but that of its
 * distance, and can copy more than it keeps. This takes them until another kind comes. */
static inline void take_short_steps(struct sp_cursor *in, uint8_t *out, size_t size, size_t *done)
{
    const uint8_t *step = in->data + in->offset;
    const uint8_t *end = in->data + in->size;
    size_t at = *done;
    while (end - step > 2 * SHORT_COPY && size - at > 3 * SHORT_COPY) {
        size_t plain = step[0] >> 4;
        size_t match = step[0] & LONGEST_IN_NIBBLE;
        uint16_t distance;
        memcpy(&distance, step + 1 + plain, sizeof distance);
        if (plain == LONGEST_IN_NIBBLE || match > SHORT_COPY - SHORTEST_MATCH ||
            distance < SHORT_COPY || distance > at + plain)
            break;
        memcpy(out + at, step + 1, SHORT_COPY);
        at += plain;
        memcpy(out + at, out + at - distance, SHORT_COPY);
        at += match + SHORTEST_MATCH;
        step += 1 + plain + sizeof distance;
    }
    in->offset = (size_t)(step - in->data);
    *done = at;
}

bool sp_repeats_expand(struct sp_bytes input, uint8_t *out, size_t size)
{
    struct sp_cursor in = sp_cursor_over(input.data, input.size);
    for (size_t done = 0;;) {
        take_short_steps(&in, out, size, &done);
        uint8_t control = sp_cursor_u8(&in);
        uint64_t count = take_length(&in, control >> 4);
        size_t readable = sp_cursor_left(&in);
        const uint8_t *plain = sp_cursor_take(&in, count);
        if (!plain || in.failed || count > size - done)
            return false;
        copy_apart(out + done, plain, count, SP_MIN(readable, size - done));
        done += count;
        if (!sp_cursor_left(&in))
            return done == size;

        size_t distance = sp_cursor_u16(&in);
        count = take_length(&in, control & LONGEST_IN_NIBBLE) + SHORTEST_MATCH;
        if (!distance || distance > done || count > size - done)
            return false;
        if (distance >= count)
            copy_apart(out + done, out + done - distance, count, SP_MIN(distance, size - done));
        else
            for (size_t i = done; i < done + count; i++)
                out[i] = out[i - distance];
        done += count;
    }
}
