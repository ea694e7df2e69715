#include "formats/export/html/numbers.h"

struct sp_error *sp_html_numbers_begin(struct sp_html_numbers *numbers, const char *id,
                                       struct sp_output *output)
{
    numbers->output = output;
    sp_buffer_printf(&output->buffer, "<script type=\"text/plain\" id=\"%s\">", id);
    if (deflateInit(&numbers->stream, 4) != Z_OK)
        return sp_error_no_memory();
    return NULL;
}

static void append_base64_group(struct sp_buffer *buffer, const uint8_t *bytes, size_t count)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint32_t bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= (uint32_t)bytes[i] << (16 - 8 * i);
    char group[4] = {'=', '=', '=', '='};
    for (size_t i = 0; i <= count; i++)
        group[i] = digits[bits >> (18 - 6 * i) & 63];
    sp_buffer_append(buffer, group, sizeof group);
}

/* Leaves in `deflated` the bytes that do not fill a group. */
static struct sp_error *write_deflated(struct sp_html_numbers *numbers)
{
    struct sp_buffer *deflated = &numbers->deflated;
    size_t done = 0;
    for (; deflated->size - done >= 3; done += 3)
        append_base64_group(&numbers->output->buffer, deflated->data + done, 3);
    deflated->size -= done;
    memmove(deflated->data, deflated->data + done, deflated->size);
    return sp_output_drain(numbers->output);
}

static struct sp_error *deflate_waiting(struct sp_html_numbers *numbers, int flush)
{
    SP_TRY(sp_buffer_check(&numbers->waiting));
    if (numbers->waiting.size > UINT32_MAX)
        return sp_error_new("the profile has too many stacks for one page; use a filter");
    z_stream *stream = &numbers->stream;
    stream->next_in = numbers->waiting.data;
    stream->avail_in = numbers->waiting.size;
    do {
        stream->next_out = sp_buffer_room(&numbers->deflated, SP_OUTPUT_BLOCK_SIZE);
        SP_TRY_ALLOC(stream->next_out);
        stream->avail_out = SP_OUTPUT_BLOCK_SIZE;
        deflate(stream, flush);
        numbers->deflated.size += SP_OUTPUT_BLOCK_SIZE - stream->avail_out;
        SP_TRY(write_deflated(numbers));
    } while (stream->avail_out == 0);
    numbers->waiting.size = 0;
    return NULL;
}

struct sp_error *sp_html_numbers_drain(struct sp_html_numbers *numbers)
{
    if (numbers->waiting.size < SP_OUTPUT_BLOCK_SIZE)
        return sp_buffer_check(&numbers->waiting);
    return deflate_waiting(numbers, Z_NO_FLUSH);
}

struct sp_error *sp_html_numbers_end(struct sp_html_numbers *numbers)
{
    SP_TRY(deflate_waiting(numbers, Z_FINISH));
    struct sp_buffer *text = &numbers->output->buffer;
    if (numbers->deflated.size)
        append_base64_group(text, numbers->deflated.data, numbers->deflated.size);
    sp_buffer_text(text, "</script>\n");
    return sp_output_drain(numbers->output);
}

void sp_html_numbers_free(struct sp_html_numbers *numbers)
{
    deflateEnd(&numbers->stream);
    sp_buffer_free(&numbers->waiting);
    sp_buffer_free(&numbers->deflated);
}
