/* Where a report goes, and what that place can show. A report appends to the printer's buffer
 * and flushes it. Paragraphs and styles are for people, so CSV and JSON leave them out. */
#pragma once

#include <stdio.h>

#include "formats/base/arena.h"
#include "formats/base/buffer.h"
#include "formats/base/vector.h"

enum sp_report_format {
    SP_FORMAT_TABLE,
    SP_FORMAT_CSV,
    SP_FORMAT_JSON,
    SP_FORMAT_MARKDOWN,
};

enum sp_style {
    SP_STYLE_PLAIN,
    SP_STYLE_BOLD,
    SP_STYLE_DIM,
    SP_STYLE_RED,
    SP_STYLE_YELLOW,
    SP_STYLE_GREEN,
    SP_STYLE_CYAN,
};

/* What a table's row is about. */
struct sp_row_subject {
    const char *function, *module; /* NULL where it has none */
    int64_t pid, tid;              /* or SP_UNKNOWN */
};

#define SP_ROW_MARK '\x1e'

struct sp_printer {
    int fd;
    const char *name; /* what an error calls the file */
    enum sp_report_format format;
    size_t width; /* in terminal cells; 0 for no limit */
    bool wraps;   /* paragraphs too are fitted to `width`, and not only tables */
    bool colour;
    bool unicode; /* bars and lines may be drawn with more than ASCII */
    struct sp_buffer pending;

    /* For the live view, nothing is written: all stays in `pending`. There, the line of each of
     * `rows` starts with SP_ROW_MARK. */
    bool is_screen;
    SP_VECTOR(struct sp_row_subject) rows;
    struct sp_arena row_texts;
};

/* Standard output as a table, set up from the terminal, COLUMNS, NO_COLOR, TERM and the locale. */
struct sp_printer sp_printer_standard(void);
/* A file that is no terminal. */
struct sp_printer sp_printer_for_file(int fd, const char *name);
void sp_printer_free(struct sp_printer *printer);
#define SP_AUTO_PRINTER __attribute__((cleanup(sp_printer_free)))

/* Whether the format is for people, who also get headings and remarks. */
static inline bool sp_printer_is_prose(const struct sp_printer *printer)
{
    return printer->format == SP_FORMAT_TABLE || printer->format == SP_FORMAT_MARKDOWN;
}

static inline const char *sp_printer_ellipsis(const struct sp_printer *printer)
{
    return printer->unicode ? "…" : "..";
}

/* These add to `pending`, and a failure shows at the next flush. */
void sp_print_begin_style(struct sp_printer *printer, enum sp_style style);
void sp_print_end_style(struct sp_printer *printer, enum sp_style style);
void sp_print_spaces(struct sp_printer *printer, size_t count);
/* A paragraph, escaped and wrapped at spaces, each line indented. Nothing in CSV and JSON. */
SP_PRINTF(4)
void sp_print_paragraph(struct sp_printer *printer, enum sp_style style, size_t indent,
                        const char *format, ...);
/* These two write only in a table. */
void sp_print_function_heading(struct sp_printer *printer, const char *name);
void sp_print_blank_line(struct sp_printer *printer);

SP_MUST_CHECK struct sp_error *sp_printer_flush(struct sp_printer *printer);
