#include "analyze/query/regexp.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/text.h"

enum {
    WORKSPACE_INTS = 16384, /* bounds how many ways a match may be going at once */
};

/* As in the shell: . matches a newline too, $ only the very end, and \uXXXX is a character. */
#define SHELL_SYNTAX (PCRE2_UTF | PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_BSUX)

struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    int workspace[WORKSPACE_INTS];
};

static void destroy_pattern(void *argument)
{
    struct pattern *pattern = argument;
    pcre2_match_data_free(pattern->match);
    pcre2_code_free(pattern->code);
    free(pattern);
}

static void fail(sqlite3_context *context, int problem)
{
    if (problem == PCRE2_ERROR_NOMEMORY || problem == PCRE2_ERROR_HEAP_FAILED) {
        sqlite3_result_error_nomem(context);
        return;
    }
    char reason[128], message[160];
    pcre2_get_error_message(problem, (PCRE2_UCHAR *)reason, sizeof reason);
    snprintf(message, sizeof message, "REGEXP: %s", reason);
    sqlite3_result_error(context, message, -1);
}

/* The shell reads {,3} as {0,3}, and PCRE2 as plain text. */
static const char *spell_out_repeats(const unsigned char *text, struct sp_buffer *spelled)
{
    bool is_in_set = false;
    for (; *text; text++) {
        sp_buffer_byte(spelled, *text);
        if (text[0] == '\\' && text[1])
            sp_buffer_byte(spelled, *++text);
        else if (text[0] == '[' || text[0] == ']')
            is_in_set = text[0] == '[';
        else if (text[0] == '{' && text[1] == ',' && !is_in_set)
            sp_buffer_byte(spelled, '0');
    }
    return sp_buffer_string(spelled);
}

/* NULL after it has made the result an error. */
static struct pattern *compile(sqlite3_context *context, const unsigned char *text,
                               uint32_t options)
{
    SP_AUTO_BUFFER struct sp_buffer spelled = {0};
    struct pattern *pattern = spell_out_repeats(text, &spelled) ? malloc(sizeof *pattern) : NULL;
    if (!pattern) {
        fail(context, PCRE2_ERROR_NOMEMORY);
        return NULL;
    }
    int problem;
    PCRE2_SIZE offset;
    pattern->code = pcre2_compile(spelled.data, spelled.size, options, &problem, &offset, NULL);
    pattern->match = pcre2_match_data_create(1, NULL);
    if (pattern->code && pattern->match)
        return pattern;
    fail(context, pattern->code ? PCRE2_ERROR_NOMEMORY : problem);
    destroy_pattern(pattern);
    return NULL;
}

/* The DFA matcher never backtracks, so (a*)*b cannot take exponential time. */
static void match(sqlite3_context *context, struct pattern *pattern, const unsigned char *subject)
{
    /* A thread's name may be cut inside a character. PCRE2 would fail the whole query for it. */
    SP_AUTO_BUFFER struct sp_buffer escaped = {0};
    if (!sp_is_utf8((const char *)subject)) {
        sp_append_utf8(&escaped, (const char *)subject);
        subject = (const unsigned char *)sp_buffer_string(&escaped);
    }
    if (!subject) {
        fail(context, PCRE2_ERROR_NOMEMORY);
        return;
    }
    int result =
        pcre2_dfa_match(pattern->code, subject, PCRE2_ZERO_TERMINATED, 0, PCRE2_DFA_SHORTEST,
                        pattern->match, NULL, pattern->workspace, WORKSPACE_INTS);
    if (result >= 0 || result == PCRE2_ERROR_NOMATCH)
        sqlite3_result_int(context, result >= 0);
    else
        fail(context, result);
}

/* The result is NULL if an argument is. */
static void evaluate(sqlite3_context *context, sqlite3_value **arguments, uint32_t options)
{
    const unsigned char *text = sqlite3_value_text(arguments[0]);
    const unsigned char *subject = sqlite3_value_text(arguments[1]);
    if (!text || !subject)
        return;
    struct pattern *kept = sqlite3_get_auxdata(context, 0);
    struct pattern *pattern = kept ?: compile(context, text, options);
    if (!pattern)
        return;
    match(context, pattern, subject);
    /* Last, as SQLite may destroy it at once. */
    if (!kept)
        sqlite3_set_auxdata(context, 0, pattern, destroy_pattern);
}

static void regexp(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    evaluate(context, arguments, SHELL_SYNTAX);
}

static void regexpi(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    evaluate(context, arguments, SHELL_SYNTAX | PCRE2_CASELESS);
}

int sp_add_regexp_functions(sqlite3 *connection)
{
    const int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS;
    int result = sqlite3_create_function(connection, "regexp", 2, flags, NULL, regexp, NULL, NULL);
    if (result != SQLITE_OK)
        return result;
    return sqlite3_create_function(connection, "regexpi", 2, flags, NULL, regexpi, NULL, NULL);
}
