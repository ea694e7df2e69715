#include "analyze/report/sql_file.h"

struct sp_error *sp_decode_sql_file(struct sp_bytes bytes, const char *name, struct sp_buffer *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    size_t start = 0;
    if (bytes.size >= strlen(mark) && memcmp(bytes.data, mark, strlen(mark)) == 0)
        start = strlen(mark);
    for (size_t at = start; at < bytes.size; at++) {
        uint8_t byte = bytes.data[at];
        if (!byte)
            return sp_error_bad_data("%s holds a NUL, so it is not SQL text; save it as UTF-8",
                                     name);
        if (byte != '\n' || !at || bytes.data[at - 1] != '\r')
            sp_buffer_byte(text, byte == '\r' ? '\n' : byte);
    }
    SP_TRY_ALLOC(sp_buffer_string(text));
    return NULL;
}
