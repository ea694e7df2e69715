#include "formats/text_profile/reader.h"

#include <inttypes.h>

#include "formats/base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static size_t length_of_byte_order_mark(const char *text)
{
    return sp_starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
}

const struct sp_text_format *sp_text_format_of(const char *head, size_t size)
{
    static const struct sp_text_format *const formats[] = {&sp_callgrind_format, &sp_folded_format};
    if (strlen(head) < size)
        return NULL;
    head += length_of_byte_order_mark(head);
    for (size_t i = 0; i < SP_COUNT_OF(formats); i++)
        if (formats[i]->recognizes(head, size < SP_TEXT_HEAD_SIZE))
            return formats[i];
    return NULL;
}

struct sp_error *sp_text_reader_create(const struct sp_text_format *format, struct sp_sink *sink,
                                       struct sp_text_reader **reader)
{
    SP_TRY_ALLOC(*reader = calloc(1, format->reader_size));
    (*reader)->format = format;
    (*reader)->sink = sink;
    (*reader)->backend = format->name;
    return NULL;
}

void sp_text_reader_destroy(struct sp_text_reader *reader)
{
    if (!reader)
        return;
    reader->format->free(reader);
    sp_buffer_free(&reader->line);
    free(reader);
}

static struct sp_error *end_line(struct sp_text_reader *reader)
{
    char *line = sp_buffer_string(&reader->line);
    SP_TRY_ALLOC(line);
    size_t length = reader->line.size;
    reader->line.size = 0;
    if (strlen(line) < length)
        return sp_error_bad_data("it has a NUL byte, so the file is damaged or is not text");
    while (length && (line[length - 1] == ' ' || line[length - 1] == '\t'))
        line[--length] = 0;
    /* Not only on the first line, as files are joined with cat. */
    line += length_of_byte_order_mark(line);
    if (*line)
        SP_TRY(reader->format->take_line(reader, line));
    reader->line_count++;
    return NULL;
}

/* A line ends with LF, CR LF or CR. */
static struct sp_error *take_lines(struct sp_text_reader *reader, struct sp_bytes text)
{
    for (size_t start = 0; start < text.size;) {
        size_t end = start;
        while (end < text.size && text.data[end] != '\n' && text.data[end] != '\r')
            end++;
        if (reader->line.size + (end - start) > SP_MAX_TEXT_LINE)
            return sp_error_bad_data("it is longer than the limit of %d MiB",
                                     SP_MAX_TEXT_LINE >> 20);
        sp_buffer_append(&reader->line, text.data + start, end - start);
        if (end == text.size)
            break;
        bool is_second_half =
            reader->follows_return && !reader->line.size && text.data[end] == '\n';
        reader->follows_return = text.data[end] == '\r';
        if (!is_second_half)
            SP_TRY(end_line(reader));
        start = end + 1;
    }
    return NULL;
}

static struct sp_error *name_line(const struct sp_text_reader *reader, struct sp_error *error)
{
    if (!error || error->kind != SP_ERROR_BAD_DATA)
        return error;
    return sp_error_context(error, "line %" PRIu64, reader->line_count + 1);
}

struct sp_error *sp_text_reader_feed(struct sp_text_reader *reader, struct sp_bytes text)
{
    return name_line(reader, take_lines(reader, text));
}

struct sp_error *sp_text_reader_finish(struct sp_text_reader *reader)
{
    SP_TRY(name_line(reader, end_line(reader)));
    return reader->format->finish(reader);
}
