#include "recorder/agent/environment.h"

#include <string.h>

#define PRELOAD "LD_PRELOAD"
#define ASAN "ASAN_OPTIONS"
/* Without this, AddressSanitizer ends a program in which any library comes before its own. */
#define ASAN_OPTION "verify_asan_link_order=0"

static const char *value_in(const char *entry, const char *name)
{
    size_t length = strlen(name);
    return strncmp(entry, name, length) == 0 && entry[length] == '=' ? entry + length + 1 : NULL;
}

const char *sp_environment_value(char *const *environment, const char *name)
{
    const char *value = NULL;
    while (environment && *environment && !value)
        value = value_in(*environment++, name);
    return value;
}

static const char *after_colon(const char *text)
{
    const char *colon = strchrnul(text, ':');
    return *colon ? colon + 1 : colon;
}

const char *sp_agent_path_in(const char *address)
{
    return after_colon(after_colon(address));
}

bool sp_is_same_channel(const char *address, const char *other)
{
    return strcmp(after_colon(address), after_colon(other)) == 0;
}

static bool is_edited(const char *entry)
{
    return value_in(entry, PRELOAD) || value_in(entry, ASAN) ||
           value_in(entry, SP_CHANNEL_VARIABLE);
}

static size_t count_entries(char *const *environment)
{
    size_t count = 0;
    while (environment && environment[count])
        count++;
    return count;
}

enum {
    ADDED_ENTRIES = 4
}; /* with the NULL at the end */

size_t sp_environment_room(char *const *environment, const char *address)
{
    size_t count = count_entries(environment);
    size_t text = sizeof(PRELOAD "=:," ASAN "=:" ASAN_OPTION "," SP_CHANNEL_VARIABLE "=,");
    text += 2 * strlen(address);
    for (size_t i = 0; i < count; i++)
        if (is_edited(environment[i]))
            text += strlen(environment[i]);
    return count + ADDED_ENTRIES + text / sizeof(char *) + 1;
}

static char *append_bytes(char *out, const char *text, size_t length)
{
    memcpy(out, text, length);
    out[length] = '\0';
    return out + length;
}

static char *append(char *out, const char *text)
{
    return append_bytes(out, text, strlen(text));
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return strncmp(text, word, length) == 0 && !word[length];
}

/* NAME=FIRST:REST, where REST is the old list without the two unwanted words. Adds no entry for an
 * empty list. */
struct list_edit {
    const char *name, *first, *unwanted[2];
};

static char *add_list(char ***entries, char *out, char *const *environment,
                      const struct list_edit *edit)
{
    char *entry = out, *value = append(append(out, edit->name), "=");
    out = append(value, edit->first);
    const char *word = sp_environment_value(environment, edit->name);
    for (char separator = ':'; word && *word;) {
        size_t length = 0;
        while (word[length] && word[length] != ':' && word[length] != ' ')
            length++;
        if (!length || (!is_word(word, length, edit->unwanted[0]) &&
                        !is_word(word, length, edit->unwanted[1])))
            out = append_bytes(append_bytes(out, &separator, out != value), word, length);
        separator = word[length];
        word += length + (separator != '\0');
    }
    if (out != value)
        *(*entries)++ = entry;
    return out + 1;
}

void sp_edit_environment(char *const *environment, const char *own_path, const char *address,
                         char **room)
{
    size_t count = count_entries(environment);
    char *text = (char *)(room + count + ADDED_ENTRIES);
    for (size_t i = 0; i < count; i++)
        if (!is_edited(environment[i]))
            *room++ = environment[i];

    const char *old_address = sp_environment_value(environment, SP_CHANNEL_VARIABLE);
    const char *old_path = old_address ? sp_agent_path_in(old_address) : "";
    const struct list_edit preload = {PRELOAD, address ? own_path : "", {own_path, old_path}};
    const struct list_edit asan = {
        ASAN, address ? ASAN_OPTION : "", {old_address ? ASAN_OPTION : "", ""}};
    text = add_list(&room, text, environment, &preload);
    text = add_list(&room, text, environment, &asan);
    if (address) {
        *room++ = text;
        append(append(text, SP_CHANNEL_VARIABLE "="), address);
    }
    *room = NULL;
}
