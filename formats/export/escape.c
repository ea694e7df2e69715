#include "formats/export/escape.h"

#include "formats/base/text.h"

struct text_character {
    const char *bytes;
    size_t size;
    uint32_t code;
    bool valid;
};

static bool next_character(const char **text, const char *end, struct text_character *character)
{
    if (*text >= end)
        return false;
    *character = (struct text_character){.bytes = *text};
    size_t size = sp_utf8_decode(*text, (size_t)(end - *text), &character->code);
    character->valid = size > 0;
    character->size = SP_MAX(size, 1);
    *text += character->size;
    return true;
}

bool sp_acts_on_terminal(uint32_t code)
{
    bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders;
}

static bool is_one_of(const struct text_character *character, const char *set)
{
    return character->code && character->code < 0x80 && strchr(set, (int)character->code);
}

static void append_inert(struct sp_buffer *buffer, const struct text_character *character)
{
    if (character->valid && !sp_acts_on_terminal(character->code)) {
        sp_buffer_append(buffer, character->bytes, character->size);
        return;
    }
    for (size_t i = 0; i < character->size; i++)
        sp_buffer_printf(buffer, "\\x%02x", (uint8_t)character->bytes[i]);
}

void sp_append_terminal_text(struct sp_buffer *buffer, const char *text, size_t size)
{
    struct text_character character;
    for (const char *end = text + size; next_character(&text, end, &character);)
        append_inert(buffer, &character);
}

static bool looks_like_formula(const char *text, size_t size)
{
    size_t at = 0;
    while (at < size && text[at] && strchr(" \t\r\n", text[at]))
        at++;
    return at < size && text[at] && strchr("=+-@", text[at]);
}

void sp_append_csv_field(struct sp_buffer *buffer, const char *text, size_t size)
{
    /* Spreadsheets in many countries split at semicolons, and would start a cell there. */
    bool quoted = !size;
    for (const char *special = ",;\"\t\r\n"; *special && !quoted; special++)
        quoted = memchr(text, *special, size) != NULL;
    if (quoted)
        sp_buffer_byte(buffer, '"');
    if (looks_like_formula(text, size))
        sp_buffer_byte(buffer, '\'');
    struct text_character character;
    for (const char *end = text + size; next_character(&text, end, &character);) {
        if (character.code == '"')
            sp_buffer_text(buffer, "\"\"");
        else if (is_one_of(&character, "\t\r\n"))
            sp_buffer_byte(buffer, (uint8_t)character.code);
        else
            append_inert(buffer, &character);
    }
    if (quoted)
        sp_buffer_byte(buffer, '"');
}

void sp_append_valid_text(struct sp_buffer *buffer, const char *text, size_t size)
{
    struct text_character character;
    for (const char *end = text + size; next_character(&text, end, &character);) {
        if (character.valid)
            sp_buffer_append(buffer, character.bytes, character.size);
        else
            append_inert(buffer, &character);
    }
}

void sp_append_markdown_text(struct sp_buffer *buffer, const char *text)
{
    struct text_character character;
    for (const char *end = text + strlen(text); next_character(&text, end, &character);) {
        if (is_one_of(&character, "\\`*_[]<>|&~#@$"))
            sp_buffer_byte(buffer, '\\');
        append_inert(buffer, &character);
    }
}

void sp_append_markdown_code(struct sp_buffer *buffer, const char *text)
{
    if (!*text)
        return;
    struct text_character character;
    sp_buffer_byte(buffer, '`');
    for (const char *end = text + strlen(text); next_character(&text, end, &character);) {
        /* Renderers disagree on a backslash before the bar that would end the cell. */
        if (character.code == '`' || (character.code == '\\' && *text == '|'))
            character.valid = false;
        if (character.code == '|')
            sp_buffer_byte(buffer, '\\');
        append_inert(buffer, &character);
    }
    sp_buffer_byte(buffer, '`');
}
