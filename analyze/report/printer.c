#include "analyze/report/printer.h"

#include <stdarg.h>
#include <sys/ioctl.h>

#include "formats/base/file.h"
#include "formats/export/escape.h"
#include "formats/export/shorten.h"

enum {
    LEAST_WIDTH = 20,
    WIDTH_IN_A_FILE = 160,
    MOST_WIDTH = 10000
};

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    if (value && *value)
        return value;
    return NULL;
}

static void ask_for_width(struct sp_printer *printer)
{
    const char *columns = setting("COLUMNS");
    unsigned long width = columns ? strtoul(columns, NULL, 10) : 0;
    struct winsize size;
    if (!width && ioctl(printer->fd, TIOCGWINSZ, &size) == 0)
        width = size.ws_col ? size.ws_col : 80;
    if (!width)
        return;
    printer->width = width > MOST_WIDTH ? 0 : SP_MAX(width, LEAST_WIDTH);
    printer->wraps = true;
}

static bool locale_is_utf8(void)
{
    const char *locale = setting("LC_ALL") ?: setting("LC_CTYPE") ?: setting("LANG");
    return locale && (strcasestr(locale, "UTF-8") || strcasestr(locale, "utf8"));
}

struct sp_printer sp_printer_for_file(int fd, const char *name)
{
    return (struct sp_printer){.fd = fd, .name = name, .width = WIDTH_IN_A_FILE};
}

struct sp_printer sp_printer_standard(void)
{
    const char *terminal = setting("TERM");
    struct sp_printer printer = sp_printer_for_file(STDOUT_FILENO, "standard output");
    ask_for_width(&printer);
    printer.colour = isatty(STDOUT_FILENO) && !setting("NO_COLOR") &&
                     !(terminal && strcmp(terminal, "dumb") == 0);
    printer.unicode = locale_is_utf8();
    return printer;
}

void sp_printer_free(struct sp_printer *printer)
{
    sp_buffer_free(&printer->pending);
    sp_vector_free(&printer->rows);
    sp_arena_free(&printer->row_texts);
}

static bool is_styled(const struct sp_printer *printer, enum sp_style style)
{
    return printer->colour && printer->format == SP_FORMAT_TABLE && style != SP_STYLE_PLAIN;
}

void sp_print_begin_style(struct sp_printer *printer, enum sp_style style)
{
    static const int codes[] = {
        [SP_STYLE_BOLD] = 1,    [SP_STYLE_DIM] = 2,    [SP_STYLE_RED] = 31,
        [SP_STYLE_YELLOW] = 33, [SP_STYLE_GREEN] = 32, [SP_STYLE_CYAN] = 36,
    };
    if (is_styled(printer, style))
        sp_buffer_printf(&printer->pending, "\033[%dm", codes[style]);
}

void sp_print_end_style(struct sp_printer *printer, enum sp_style style)
{
    if (is_styled(printer, style))
        sp_buffer_text(&printer->pending, "\033[0m");
}

void sp_print_spaces(struct sp_printer *printer, size_t count)
{
    sp_buffer_printf(&printer->pending, "%*s", (int)count, "");
}

/* The length of the whole words that fit in `room`, and of one at least. */
static size_t line_length(const char *text, size_t room)
{
    size_t fitting = sp_prefix_within(text, room), end = fitting;
    if (!text[end])
        return end;
    while (end && text[end] != ' ')
        end--;
    if (end)
        return end;
    return fitting + strcspn(text + fitting, " ");
}

static void append_wrapped(struct sp_printer *printer, enum sp_style style, size_t indent,
                           const char *text)
{
    size_t room = printer->wraps && printer->width > indent ? printer->width - indent : SIZE_MAX;
    while (*text) {
        size_t length = line_length(text, room);
        sp_print_spaces(printer, indent);
        sp_print_begin_style(printer, style);
        sp_buffer_append(&printer->pending, text, length);
        sp_print_end_style(printer, style);
        sp_buffer_byte(&printer->pending, '\n');
        text += length + strspn(text + length, " ");
    }
}

void sp_print_paragraph(struct sp_printer *printer, enum sp_style style, size_t indent,
                        const char *format, ...)
{
    if (!sp_printer_is_prose(printer))
        return;
    va_list arguments;
    char *formatted;
    va_start(arguments, format);
    SP_AUTO_FREE char *text = vasprintf(&formatted, format, arguments) < 0 ? NULL : formatted;
    va_end(arguments);

    SP_AUTO_BUFFER struct sp_buffer shown = {0};
    if (text && printer->format == SP_FORMAT_MARKDOWN) {
        const char *emphasis = style == SP_STYLE_PLAIN || style == SP_STYLE_DIM ? "" : "**";
        sp_buffer_text(&printer->pending, emphasis);
        sp_append_markdown_text(&printer->pending, text);
        sp_buffer_printf(&printer->pending, "%s\n\n", emphasis);
        return;
    }
    if (text)
        sp_append_terminal_text(&shown, text, strlen(text));
    if (text && sp_buffer_string(&shown))
        append_wrapped(printer, style, indent, (const char *)shown.data);
    else
        printer->pending.failed = true;
}

void sp_print_function_heading(struct sp_printer *printer, const char *name)
{
    if (printer->format != SP_FORMAT_TABLE)
        return;
    SP_AUTO_BUFFER struct sp_buffer shown = {0};
    sp_append_terminal_text(&shown, name, strlen(name));
    const char *text = sp_buffer_string(&shown);
    if (!text)
        printer->pending.failed = true;
    sp_print_begin_style(printer, SP_STYLE_BOLD);
    sp_shorten_function(&printer->pending, text ?: "", printer->width ?: SIZE_MAX,
                        sp_printer_ellipsis(printer));
    sp_print_end_style(printer, SP_STYLE_BOLD);
    sp_buffer_byte(&printer->pending, '\n');
}

void sp_print_blank_line(struct sp_printer *printer)
{
    if (printer->format == SP_FORMAT_TABLE)
        sp_buffer_byte(&printer->pending, '\n');
}

struct sp_error *sp_printer_flush(struct sp_printer *printer)
{
    SP_TRY(sp_buffer_check(&printer->pending));
    if (printer->is_screen)
        return NULL;
    size_t size = printer->pending.size;
    printer->pending.size = 0;
    return sp_write_all(printer->fd, printer->pending.data, size, printer->name);
}
