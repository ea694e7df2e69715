#include "analyze/query/filter.h"

#include <ctype.h>
#include <fnmatch.h>

#include "formats/base/clock.h"

const char *const sp_heap_view_names[] = {"", "allocated", "peak", "leaked"};

/* Takes the next byte, which may be written as \xNN. */
static int take_byte(const char **text)
{
    const char *at = *text;
    if (at[0] != '\\' || at[1] != 'x' || !isxdigit((uint8_t)at[2]) || !isxdigit((uint8_t)at[3]))
        return (uint8_t) * (*text)++;
    *text += 4;
    return (int)strtol((char[]){at[2], at[3], 0}, NULL, 16);
}

bool sp_is_same_name(const char *typed, const char *name)
{
    while (*typed && *name) {
        if (take_byte(&typed) != take_byte(&name))
            return false;
    }
    return *typed == *name;
}

bool sp_filter_words_match(const struct sp_filter_words *patterns, const char *name)
{
    SP_FOR_EACH (pattern, &patterns->words) {
        if (name && (sp_is_same_name(*pattern, name) || fnmatch(*pattern, name, 0) == 0))
            return true;
    }
    return false;
}

/* What goes before the next option. */
static const char *separator(const struct sp_buffer *text)
{
    return text->size ? " " : "";
}

/* As a shell would need it. */
static void append_quoted(struct sp_buffer *text, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+=.,:/@";
    const char *quote = *word && !word[strspn(word, plain)] ? "" : "'";
    sp_buffer_text(text, quote);
    for (const char *next = word; *next; next++) {
        if (*next == '\'')
            sp_buffer_text(text, "'\\'");
        sp_buffer_byte(text, (uint8_t)*next);
    }
    sp_buffer_text(text, quote);
}

void sp_describe_words(struct sp_buffer *text, const char *option,
                       const struct sp_filter_words *words)
{
    SP_FOR_EACH (word, &words->words) {
        sp_buffer_printf(text, "%s%s ", separator(text), option);
        append_quoted(text, *word);
    }
}

static void describe_numbers(struct sp_buffer *text, const char *option,
                             const struct sp_filter_numbers *numbers)
{
    SP_FOR_EACH (number, &numbers->numbers) {
        if (number == numbers->numbers.items)
            sp_buffer_printf(text, "%s%s %lld", separator(text), option, (long long)*number);
        else
            sp_buffer_printf(text, ",%lld", (long long)*number);
    }
}

static void describe_moment(struct sp_buffer *text, const char *option,
                            const struct sp_moment *moment)
{
    if (moment->kind == SP_MOMENT_UNSET)
        return;
    sp_buffer_printf(text, "%s%s ", separator(text), option);
    if (moment->kind == SP_MOMENT_AFTER_START)
        sp_buffer_printf(text, "%.15g", (double)moment->ns / SP_NS_PER_SECOND);
    else if (strchr(moment->text, ' '))
        sp_buffer_printf(text, "'%s'", moment->text);
    else
        sp_buffer_text(text, moment->text);
}

void sp_describe_window(const struct sp_filter *filter, struct sp_buffer *text)
{
    describe_moment(text, "--from", &filter->from);
    describe_moment(text, "--to", &filter->to);
}

static void describe_frames(struct sp_buffer *text, const struct sp_frame_filter *frames)
{
    sp_describe_words(text, "--hide", &frames->hidden_functions);
    sp_describe_words(text, "--hide-module", &frames->hidden_modules);
    if (frames->mine && !frames->own_directories.words.count)
        sp_buffer_printf(text, "%s--mine", separator(text));
    SP_FOR_EACH (directory, &frames->own_directories.words) {
        sp_buffer_printf(text, "%s--mine=", separator(text));
        append_quoted(text, *directory);
    }
    if (frames->no_inlines)
        sp_buffer_printf(text, "%s--no-inlines", separator(text));
    if (frames->fold_recursion)
        sp_buffer_printf(text, "%s--fold-recursion", separator(text));
}

void sp_filter_describe(const struct sp_filter *filter, struct sp_buffer *text)
{
    describe_numbers(text, "--pid", &filter->pids);
    describe_numbers(text, "--tid", &filter->tids);
    sp_describe_words(text, "--process", &filter->processes);
    sp_describe_words(text, "--thread", &filter->threads);
    sp_describe_window(filter, text);
    sp_describe_words(text, "--region", &filter->regions);
    if (filter->heap_view > SP_HEAP_VIEW_ALLOCATED)
        sp_buffer_printf(text, "%s--heap-view %s", separator(text),
                         sp_heap_view_names[filter->heap_view]);
    sp_describe_words(text, "--focus", &filter->focus);
    sp_describe_words(text, "--ignore", &filter->ignored);
    describe_frames(text, &filter->frames);
    sp_describe_words(text, "--where", &filter->conditions);
}

bool sp_filter_chooses_threads(const struct sp_filter *filter)
{
    return filter->pids.numbers.count || filter->tids.numbers.count ||
           filter->processes.words.count || filter->threads.words.count;
}

bool sp_filter_drops_samples(const struct sp_filter *filter)
{
    return sp_filter_chooses_threads(filter) || filter->from.kind || filter->to.kind ||
           filter->regions.words.count || filter->heap_view > SP_HEAP_VIEW_ALLOCATED ||
           filter->focus.words.count || filter->ignored.words.count ||
           filter->conditions.words.count;
}

void sp_filter_free(struct sp_filter *filter)
{
    sp_vector_free(&filter->runs.words);
    sp_vector_free(&filter->pids.numbers);
    sp_vector_free(&filter->tids.numbers);
    sp_vector_free(&filter->processes.words);
    sp_vector_free(&filter->threads.words);
    sp_vector_free(&filter->regions.words);
    sp_vector_free(&filter->frames.hidden_modules.words);
    sp_vector_free(&filter->frames.hidden_functions.words);
    sp_vector_free(&filter->frames.own_directories.words);
    sp_vector_free(&filter->ignored.words);
    sp_vector_free(&filter->focus.words);
    sp_vector_free(&filter->conditions.words);
}
