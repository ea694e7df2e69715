#include "analyze/query/process_names.h"

#include "analyze/query/filter.h"
#include "formats/base/command_line.h"
#include "formats/base/text.h"

static struct sp_error *match_whole(const struct sp_profile_process *process, const char *pattern,
                                    bool *matches)
{
    const struct sp_filter_words patterns = {.words = {.items = &pattern, .count = 1}};
    SP_AUTO_BUFFER struct sp_buffer buffer = {0};
    const char *program = sp_without_arguments(process->command ?: "", &buffer);
    SP_TRY_ALLOC(program);
    *matches = sp_filter_words_match(&patterns, process->name) ||
               sp_filter_words_match(&patterns, process->command) ||
               (*program && sp_filter_words_match(&patterns, sp_base_name(program)));
    return NULL;
}

/* A word may be quoted, and may also start after the directory of a path. */
static bool holds_words(const char *command, const char *words)
{
    if (!command || !*words)
        return false;
    for (const char *at = strstr(command, words); at; at = strstr(at + 1, words)) {
        char next = at[strlen(words)];
        bool starts_word = at == command || strchr(" '/", at[-1]);
        if (starts_word && (next == ' ' || next == '\'' || next == '\0'))
            return true;
    }
    return false;
}

struct sp_error *sp_mark_processes_named(const struct sp_profile *profile, const char *pattern,
                                         bool *named)
{
    bool found = false;
    SP_FOR_EACH (process, &profile->processes) {
        bool matches;
        SP_TRY(match_whole(process, pattern, &matches));
        if (matches && profile->runs.items[process->run_id].selected) {
            named[process->id] = true;
            found = true;
        }
    }
    if (found)
        return NULL;
    SP_FOR_EACH (process, &profile->processes) {
        if (holds_words(process->command, pattern))
            named[process->id] = true;
    }
    return NULL;
}
