#include "recorder/capture/jit_filter.h"

#include "formats/base/cursor.h"
#include "formats/jit/layout.h"

/* How much of the text may stay in a scrubbed spool. */
static size_t length_without_pattern(const uint8_t *text, size_t length)
{
    static const char *const marks[] = {"RegExp:", "RegExp.>", "RegExp.<"};
    for (size_t i = 0; i < SP_COUNT_OF(marks); i++) {
        const uint8_t *mark = memmem(text, length, marks[i], strlen(marks[i]));
        if (mark)
            length = (size_t)(mark - text) + strlen("RegExp");
    }
    return length;
}

/* Any other line is the rest of a name that held a newline, or no perf map at all. */
static bool is_entry(const uint8_t *line)
{
    static const char digits[] = "0123456789abcdefABCDEFx";
    const char *text = (const char *)line;
    for (int field = 0; field < 2; field++) {
        text += strspn(text, " \t");
        size_t length = strspn(text, digits);
        if (!length || (text[length] != ' ' && text[length] != '\t'))
            return false;
        text += length;
    }
    return true;
}

static size_t filter_lines(bool scrub, struct sp_bytes input, struct sp_buffer *output)
{
    size_t done = 0;
    for (const uint8_t *end; (end = memchr(input.data + done, '\n', input.size - done));) {
        const uint8_t *line = input.data + done;
        size_t length = (size_t)(end - line);
        if (is_entry(line)) {
            sp_buffer_append(output, line, scrub ? length_without_pattern(line, length) : length);
            sp_buffer_byte(output, '\n');
        }
        done += length + 1;
    }
    return done;
}

/* The record keeps the code's size, but ends after the name. */
static void filter_load(bool scrub, const uint8_t *record, size_t size, struct sp_buffer *output)
{
    if (size <= SP_JITDUMP_LOAD_SIZE)
        return;
    const uint8_t *name = record + SP_JITDUMP_LOAD_SIZE;
    size_t length = strnlen((const char *)name, size - SP_JITDUMP_LOAD_SIZE);
    if (scrub)
        length = length_without_pattern(name, length);
    uint32_t start[] = {SP_JITDUMP_LOAD, (uint32_t)(SP_JITDUMP_LOAD_SIZE + length + 1)};
    sp_buffer_append(output, start, sizeof start);
    sp_buffer_append(output, record + sizeof start, SP_JITDUMP_LOAD_SIZE - sizeof start + length);
    sp_buffer_byte(output, 0);
}

static size_t filter_records(bool scrub, uint64_t offset, struct sp_bytes input,
                             struct sp_buffer *output)
{
    for (size_t done = 0;;) {
        const uint8_t *unit = input.data + done;
        bool is_header = offset + done == 0;
        struct sp_cursor cursor = sp_cursor_over(unit, input.size - done);
        uint32_t type = sp_cursor_u32(&cursor);
        sp_cursor_take(&cursor, is_header ? sizeof(uint32_t) : 0);
        uint32_t size = sp_cursor_u32(&cursor);
        if (cursor.failed)
            return done;
        if (size < SP_JITDUMP_PREFIX_SIZE || size > SP_MAX_JITDUMP_RECORD ||
            (is_header && type != SP_JITDUMP_MAGIC))
            return SIZE_MAX;
        if (size > input.size - done)
            return done;
        if (type == SP_JITDUMP_LOAD)
            filter_load(scrub, unit, size, output);
        else if (is_header || type <= SP_JITDUMP_UNWINDING)
            sp_buffer_append(output, unit, size);
        done += size;
    }
}

size_t sp_jit_filter_apply(struct sp_jit_filter filter, uint64_t offset, struct sp_bytes input,
                           struct sp_buffer *output)
{
    if (!input.size)
        return 0;
    return filter.role == SP_FILE_PERF_MAP ? filter_lines(filter.scrub, input, output)
                                           : filter_records(filter.scrub, offset, input, output);
}
