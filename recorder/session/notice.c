#include "recorder/session/notice.h"

#include <stdarg.h>
#include <stdio.h>

#include "formats/base/text.h"

void sp_rec_notice(const char *format, ...)
{
    char message[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    SP_AUTO_BUFFER struct sp_buffer printable = {0};
    sp_append_printable(&printable, message);
    const char *text = sp_buffer_string(&printable);
    fprintf(stderr, "sp-rec: %s\n", text ? text : "out of memory");
}

void sp_rec_report(struct sp_error *error)
{
    sp_rec_notice("%s%s", error->message,
                  error->kind == SP_ERROR_USAGE ? "; see sp-rec --help" : "");
    sp_error_destroy(error);
}
