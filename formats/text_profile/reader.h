/* A reader of a profile that is text. It is fed the input in pieces of any size, and passes records
 * to a sink as it goes. This part cuts the text into lines; each format has its own use for them.
 */
#pragma once

#include "formats/spool/record.h"

#define SP_LARGEST_TEXT (UINT64_C(16) << 30)

enum {
    SP_MAX_TEXT_LINE = 16 << 20,
    SP_TEXT_HEAD_SIZE = 65536, /* enough to tell the format by */
};

struct sp_text_reader {
    const struct sp_text_format *format;
    struct sp_sink *sink;
    struct sp_buffer line; /* as much as has come of it */
    uint64_t line_count;
    bool follows_return;
    /* For the run, once it has finished. The command may be NULL. */
    const char *backend, *command;
};

struct sp_text_format {
    const char *name; /* the run's backend, unless the reader finds a better one */
    /* Whether an input that starts with this text is in the format. With `is_all` it ends there. */
    bool (*recognizes)(const char *head, bool is_all);
    size_t reader_size; /* of a struct that starts with an sp_text_reader, and is ready if zeroed */
    /* The line is not empty, has no blanks at its end, and may be changed. */
    struct sp_error *(*take_line)(struct sp_text_reader *reader, char *line);
    struct sp_error *(*finish)(struct sp_text_reader *reader);
    void (*free)(struct sp_text_reader *reader);
};

extern const struct sp_text_format sp_folded_format, sp_callgrind_format;

/* NULL for none. `head` has the input's first SP_TEXT_HEAD_SIZE bytes or all of it, then a NUL. */
const struct sp_text_format *sp_text_format_of(const char *head, size_t size);

SP_MUST_CHECK struct sp_error *sp_text_reader_create(const struct sp_text_format *format,
                                                     struct sp_sink *sink,
                                                     struct sp_text_reader **reader);
void sp_text_reader_destroy(struct sp_text_reader *reader);
SP_DEFINE_AUTO(struct sp_text_reader, sp_text_reader_destroy)

/* An error names the line. */
SP_MUST_CHECK struct sp_error *sp_text_reader_feed(struct sp_text_reader *reader,
                                                   struct sp_bytes text);
/* Passes on what is left, but no END. */
SP_MUST_CHECK struct sp_error *sp_text_reader_finish(struct sp_text_reader *reader);
