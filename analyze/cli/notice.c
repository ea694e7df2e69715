#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "analyze/cli/commands.h"
#include "formats/base/text.h"

void sp_cli_notice(const char *format, ...)
{
    va_list arguments;
    char *formatted;
    va_start(arguments, format);
    SP_AUTO_FREE char *message = vasprintf(&formatted, format, arguments) < 0 ? NULL : formatted;
    va_end(arguments);

    SP_AUTO_BUFFER struct sp_buffer printable = {0};
    for (char *rest = message, *line; (line = strsep(&rest, "\n"));) {
        sp_append_printable(&printable, line);
        sp_buffer_text(&printable, rest ? "\n" : "");
    }
    const char *text = message ? sp_buffer_string(&printable) : NULL;
    fprintf(stderr, "sp-analyze: %s\n", text ? text : "out of memory");
}

struct sp_error *sp_cli_flush_stdout(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return NULL;
    clearerr(stdout);
    return sp_error_os(errno ? errno : EIO, "cannot write to standard output");
}
