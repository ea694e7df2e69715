#include "formats/export/shorten.h"

#include <ctype.h>

#include "formats/base/text.h"

enum {
    MOST_TEMPLATE_DEPTH = 4
};

/* wcwidth would need a UTF-8 locale to be installed, and these ranges serve for alignment. */
static size_t cells_of(uint32_t code)
{
    static const struct {
        uint32_t first, last, cells;
    } ranges[] = {
        {0x300, 0x36f, 0},   {0x1100, 0x115f, 2},   {0x200b, 0x200f, 0},   {0x2e80, 0xa4cf, 2},
        {0xac00, 0xd7a3, 2}, {0xf900, 0xfaff, 2},   {0xfe00, 0xfe0f, 0},   {0xff00, 0xff60, 2},
        {0xffe0, 0xffe6, 2}, {0x1f300, 0x1faff, 2}, {0x20000, 0x3fffd, 2},
    };
    for (size_t i = 0; i < SP_COUNT_OF(ranges) && code >= ranges[i].first; i++)
        if (code <= ranges[i].last)
            return ranges[i].cells;
    return 1;
}

/* Moves past one character, and returns its width. */
static size_t step(const char **text)
{
    uint32_t code = (uint8_t) * *text;
    size_t size = 1;
    if (code >= 0x80)
        size = sp_utf8_decode(*text, strnlen(*text, 4), &code);
    *text += SP_MAX(size, 1);
    return cells_of(code);
}

size_t sp_text_width(const char *text)
{
    size_t width = 0;
    while (*text)
        width += step(&text);
    return width;
}

size_t sp_prefix_within(const char *text, size_t width)
{
    const char *end = text;
    size_t used = 0;
    for (const char *next = text; *next; end = next) {
        used += step(&next);
        if (used > width)
            break;
    }
    return (size_t)(end - text);
}

static size_t room_beside(const char *ellipsis, size_t width)
{
    size_t taken = sp_text_width(ellipsis);
    return width - SP_MIN(taken, width);
}

void sp_shorten_text(struct sp_buffer *buffer, const char *text, size_t width, const char *ellipsis)
{
    if (sp_text_width(text) <= width) {
        sp_buffer_text(buffer, text);
        return;
    }
    sp_buffer_append(buffer, text, sp_prefix_within(text, room_beside(ellipsis, width)));
    sp_buffer_append(buffer, ellipsis, sp_prefix_within(ellipsis, width));
}

void sp_shorten_path(struct sp_buffer *buffer, const char *text, size_t width, const char *ellipsis)
{
    size_t left = sp_text_width(text);
    if (left > width) {
        for (size_t room = room_beside(ellipsis, width); left > room;)
            left -= step(&text);
        sp_buffer_append(buffer, ellipsis, sp_prefix_within(ellipsis, width));
        text = strchr(text, '/') ?: text;
    }
    sp_buffer_text(buffer, text);
}

/* The length of the token at `at`, so that the angles of `operator<<` and `->` pair with nothing.
 */
static size_t token_length(const char *name, const char *at)
{
    static const char *const operators[] = {"<=>", "<<=", ">>=", "<<", ">>", "<=", ">=", "<", ">"};
    static const char word[] = "operator";
    if (sp_starts_with(at, "->"))
        return 2;
    /* Python's `f.<locals>.<lambda>` and Java's `List.<init>` have no template. */
    if (sp_starts_with(at, ".<")) {
        size_t length = 2 + strspn(at + 2, "abcdefghijklmnopqrstuvwxyz");
        if (at[length] == '>')
            return length + 1;
    }
    if (!sp_starts_with(at, word) || (at > name && (isalnum((uint8_t)at[-1]) || at[-1] == '_')))
        return 1;
    for (size_t i = 0; i < SP_COUNT_OF(operators); i++)
        if (sp_starts_with(at + strlen(word), operators[i]))
            return strlen(word) + strlen(operators[i]);
    return 1;
}

void sp_drop_templates(struct sp_buffer *buffer, const char *name, size_t kept,
                       const char *ellipsis)
{
    /* Rust's `<Type as Trait>::method` starts with brackets that are no template's. */
    bool in_rust_type = *name == '<';
    size_t depth = 0;
    for (const char *at = name; *at;) {
        size_t length = token_length(name, at);
        size_t most_depth = in_rust_type ? kept + 1 : kept;
        if (*at == '>' && depth > 0) {
            depth--;
            if (depth == 0)
                in_rust_type = false;
        }
        if (depth <= most_depth)
            sp_buffer_append(buffer, at, length);
        if (*at == '<') {
            if (depth == most_depth)
                sp_buffer_text(buffer, ellipsis);
            depth++;
        }
        at += length;
    }
}

/* The "::" after the first scope, or NULL. */
static const char *end_of_scope(const char *name)
{
    size_t depth = 0;
    for (const char *at = name; *at; at += token_length(name, at)) {
        if (strchr("<({[", *at))
            depth++;
        else if (strchr(">)}]", *at) && depth)
            depth--;
        else if (!depth && at > name && sp_starts_with(at, "::"))
            return at;
    }
    return NULL;
}

static void drop_scopes(struct sp_buffer *buffer, const char *name, size_t width,
                        const char *ellipsis)
{
    const char *rest = name;
    size_t room = room_beside(ellipsis, width);
    while (sp_text_width(rest) > room) {
        const char *next = end_of_scope(rest);
        if (!next)
            break;
        rest = next;
    }
    if (rest != name && sp_text_width(rest) <= room) {
        sp_buffer_printf(buffer, "%s%s", ellipsis, rest);
        return;
    }
    if (rest != name)
        rest += strlen("::");
    /* Names that start alike differ at the end, such as `module+0x1234` and `py::f:file.py`. */
    size_t head = room / 2;
    if (sp_text_width(rest) > width && head) {
        size_t size = sp_prefix_within(rest, head);
        sp_buffer_append(buffer, rest, size);
        rest += size;
        width -= head;
    }
    sp_shorten_path(buffer, rest, width, ellipsis);
}

void sp_shorten_function(struct sp_buffer *buffer, const char *text, size_t width,
                         const char *ellipsis)
{
    SP_AUTO_BUFFER struct sp_buffer plainer = {0};
    const char *name = text;
    for (size_t kept = MOST_TEMPLATE_DEPTH; name && sp_text_width(name) > width && kept--;) {
        plainer.size = 0;
        sp_drop_templates(&plainer, text, kept, ellipsis);
        name = sp_buffer_string(&plainer);
    }
    if (!name)
        buffer->failed = true;
    else if (sp_text_width(name) <= width)
        sp_buffer_text(buffer, name);
    else
        drop_scopes(buffer, name, width, ellipsis);
}
