#define SP_DEFINING_ERRORS
#include "formats/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static struct sp_error no_memory = {SP_ERROR_NO_MEMORY, ENOMEM, "out of memory"};

/* Formats the arguments that follow `format` in the calling function; NULL without memory. */
#define FORMAT_ARGUMENTS(format)                                                                   \
    ({                                                                                             \
        va_list arguments;                                                                         \
        char *formatted;                                                                           \
        va_start(arguments, format);                                                               \
        if (vasprintf(&formatted, format, arguments) < 0)                                          \
            formatted = NULL;                                                                      \
        va_end(arguments);                                                                         \
        formatted;                                                                                 \
    })

static struct sp_error *adopt(enum sp_error_kind kind, int errnum, char *message)
{
    struct sp_error *error = message ? malloc(sizeof *error) : NULL;
    if (!error) {
        free(message);
        return &no_memory;
    }
    *error = (struct sp_error){kind, errnum, message};
    return error;
}

static char *join(const char *left, const char *separator, const char *right)
{
    char *joined;
    return left && right && asprintf(&joined, "%s%s%s", left, separator, right) >= 0 ? joined
                                                                                     : NULL;
}

static struct sp_error *reword(struct sp_error *error, char *message)
{
    if (message) {
        free(error->message);
        error->message = message;
    }
    return error;
}

struct sp_error *sp_error_new(const char *format, ...)
{
    return adopt(SP_ERROR_OTHER, 0, FORMAT_ARGUMENTS(format));
}

struct sp_error *sp_error_usage(const char *format, ...)
{
    return adopt(SP_ERROR_USAGE, 0, FORMAT_ARGUMENTS(format));
}

struct sp_error *sp_error_bad_data(const char *format, ...)
{
    return adopt(SP_ERROR_BAD_DATA, 0, FORMAT_ARGUMENTS(format));
}

struct sp_error *sp_error_os(int errnum, const char *format, ...)
{
    SP_AUTO_FREE char *action = FORMAT_ARGUMENTS(format);
    return adopt(errnum == ENOMEM ? SP_ERROR_NO_MEMORY : SP_ERROR_OTHER, errnum,
                 join(action, ": ", strerror(errnum)));
}

struct sp_error *sp_error_no_memory(void)
{
    return &no_memory;
}

struct sp_error *sp_error_context(struct sp_error *error, const char *format, ...)
{
    if (!error || error == &no_memory)
        return error;
    SP_AUTO_FREE char *context = FORMAT_ARGUMENTS(format);
    return reword(error, join(context, ": ", error->message));
}

struct sp_error *sp_error_remedy(struct sp_error *error, const char *format, ...)
{
    if (!error || error == &no_memory)
        return error;
    SP_AUTO_FREE char *remedy = FORMAT_ARGUMENTS(format);
    return reword(error, join(error->message, "; ", remedy));
}

struct sp_error *sp_error_first(struct sp_error *first, struct sp_error *second)
{
    if (!first)
        return second;
    sp_error_destroy(second);
    return first;
}

void sp_error_destroy(struct sp_error *error)
{
    if (!error || error == &no_memory)
        return;
    free(error->message);
    free(error);
}
