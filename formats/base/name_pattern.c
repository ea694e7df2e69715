#include "formats/base/name_pattern.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/text.h"

/* regcomp() recurses into groups, and makes a copy of what is repeated for each repeat. */
enum {
    DEEPEST_GROUP = 100,
    MOST_COPIED_CHARACTERS = 2000,
    SHORTEST_PLACEHOLDER = 4,
};

#define ELLIPSIS "…"
#define ASCII_ELLIPSIS ".."

/* A part comes before any shorter one that it starts with. */
static const char *const name_parts[] = {
    "()",
    "(anonymous namespace)",
    "operator[]",
    "operator new[]",
    "operator delete[]",
    "operator++",
    "operator+",
    "operator*",
    "operator^",
    "+0x",
};

static void append_literal(struct sp_buffer *expression, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (strchr("\\.[()*+?{|^$", text[i]))
            sp_buffer_byte(expression, '\\');
        sp_buffer_byte(expression, text[i]);
    }
}

/* Dots alone may be an expression's, so they count only where a report puts them. */
static bool is_shortened_name(const char *pattern)
{
    return strstr(pattern, ELLIPSIS) || strstr(pattern, "<" ASCII_ELLIPSIS ">") ||
           strstr(pattern, "<...>") || sp_starts_with(pattern, ASCII_ELLIPSIS "::");
}

static void translate_shortened_name(struct sp_buffer *expression, const char *name)
{
    while (*name) {
        if (sp_starts_with(name, ELLIPSIS)) {
            sp_buffer_text(expression, ".*");
            name += strlen(ELLIPSIS);
        } else if (sp_starts_with(name, ASCII_ELLIPSIS)) {
            sp_buffer_text(expression, ".*");
            name += strspn(name, ".");
        } else {
            append_literal(expression, name++, 1);
        }
    }
}

/* The length of a name such as `[no stack]`, if that is a whole alternative. Otherwise 0. */
static size_t placeholder_length(const char *pattern, const char *at)
{
    if (*at != '[' || (at > pattern && at[-1] != '|'))
        return 0;
    size_t inside = strspn(at + 1, "abcdefghijklmnopqrstuvwxyz :");
    const char *end = at + 1 + inside;
    if (inside < SHORTEST_PLACEHOLDER || *end != ']' || (end[1] && end[1] != '|'))
        return 0;
    return inside + strlen("[]");
}

/* How many bytes at `at` stand for themselves, though they hold the syntax of an expression. */
static size_t name_part_length(const char *pattern, const char *at)
{
    for (size_t i = 0; i < SP_COUNT_OF(name_parts); i++) {
        if (sp_starts_with(at, name_parts[i]))
            return strlen(name_parts[i]);
    }
    /* `operator|foo` is a choice between two names. */
    if (strcmp(at, "operator|") == 0 || strcmp(at, "operator||") == 0 ||
        strcmp(at, "operator|=") == 0)
        return strlen(at);
    /* As in {lambda} and {{closure}}. */
    if (*at == '{' && !isdigit((uint8_t)at[1]) && at[1] != ',')
        return 1;
    return placeholder_length(pattern, at);
}

/* The length of an escape, of a set in brackets, or else 1. */
static size_t token_length(const char *token)
{
    if (token[0] == '\\' && token[1])
        return 2;
    if (token[0] != '[')
        return 1;
    const char *at = token + 1;
    if (*at == '^')
        at++;
    if (*at == ']')
        at++;
    while (*at && *at != ']') {
        const char *class_end = sp_starts_with(at, "[:") ? strstr(at, ":]") : NULL;
        at = class_end ? class_end + strlen(":]") : at + 1;
    }
    if (*at)
        at++;
    return (size_t)(at - token);
}

static void translate_expression(struct sp_buffer *expression, const char *pattern)
{
    for (const char *at = pattern; *at;) {
        size_t length = name_part_length(pattern, at);
        if (length) {
            append_literal(expression, at, length);
        } else {
            length = token_length(at);
            sp_buffer_append(expression, at, length);
        }
        at += length;
    }
}

/* How many more copies a token makes of what comes before it. */
static size_t added_copies(const char *token)
{
    if (*token == '+')
        return 1;
    if (*token != '{')
        return 0;
    char *rest;
    size_t count = strtoul(token + 1, &rest, 10);
    if (*rest == ',')
        count = SP_MAX(count, strtoul(rest + 1, NULL, 10));
    return SP_MIN(count, MOST_COPIED_CHARACTERS + 1);
}

static struct sp_error *check_size(const char *expression)
{
    size_t group_starts[DEEPEST_GROUP], depth = 0;
    size_t size = 0, copied = 0; /* in tokens, with the repeats written out */
    size_t repeated_start = 0;   /* of what a repeat here would apply to */
    for (const char *at = expression; *at; at += token_length(at)) {
        if (*at == '(' && depth == DEEPEST_GROUP)
            return sp_error_usage("its groups nest more than %d deep", DEEPEST_GROUP);
        if (*at == '(') {
            group_starts[depth++] = size;
        } else if (*at == ')' && depth) {
            repeated_start = group_starts[--depth];
        } else if (strchr("*?+{", *at)) {
            size_t added = (size - repeated_start) * added_copies(at);
            size += added;
            copied += added;
            if (*at == '{' && strchr(at, '}'))
                at = strchr(at, '}');
        } else {
            repeated_start = size++;
        }
        if (copied > MOST_COPIED_CHARACTERS)
            return sp_error_usage("its repeats come to more than %d characters",
                                  MOST_COPIED_CHARACTERS);
    }
    return NULL;
}

struct sp_error *sp_compile_name_pattern(const char *pattern, regex_t *regex)
{
    SP_AUTO_BUFFER struct sp_buffer translated = {0};
    if (is_shortened_name(pattern))
        translate_shortened_name(&translated, pattern);
    else
        translate_expression(&translated, pattern);
    const char *expression = sp_buffer_string(&translated);
    SP_TRY_ALLOC(expression);
    SP_TRY(check_size(expression));
    int problem = regcomp(regex, expression, REG_EXTENDED | REG_NOSUB);
    SP_TRY_ALLOC(problem != REG_ESPACE);
    if (!problem)
        return NULL;
    char reason[128];
    regerror(problem, regex, reason, sizeof reason);
    return sp_error_usage("%s", reason);
}
