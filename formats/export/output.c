#include "formats/export/output.h"

#include "formats/base/clock.h"
#include "formats/base/file.h"

struct sp_error *sp_output_flush(struct sp_output *output)
{
    SP_TRY(sp_buffer_check(&output->buffer));
    SP_TRY(sp_write_all(output->fd, output->buffer.data, output->buffer.size, output->name));
    output->buffer.size = 0;
    return NULL;
}

void sp_append_integer(struct sp_buffer *buffer, int64_t value)
{
    char digits[20], *end = digits + sizeof digits, *first = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        *--first = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0)
        *--first = '-';
    sp_buffer_append(buffer, first, (size_t)(end - first));
}

void sp_append_milliseconds(struct sp_buffer *buffer, int64_t ns)
{
    uint64_t size = ns < 0 ? -(uint64_t)ns : (uint64_t)ns;
    sp_buffer_printf(buffer, "%s%llu.%06u", ns < 0 ? "-" : "",
                     (unsigned long long)(size / SP_NS_PER_MS), (unsigned)(size % SP_NS_PER_MS));
}
