#include "analyze/query/function_set.h"

#include <regex.h>

static void add(struct sp_function_set *set, uint32_t function_id)
{
    if (!function_id || set->holds.items[function_id])
        return;
    set->holds.items[function_id] = true;
    set->count++;
}

static struct sp_error *add_regex_matches(struct sp_function_set *set,
                                          const struct sp_profile *profile, const regex_t *regex)
{
    SP_FOR_EACH (function, &profile->functions) {
        int result = regexec(regex, function->name, 0, NULL, 0);
        if (result == REG_ESPACE)
            return sp_error_no_memory();
        if (result == 0)
            add(set, function->id);
    }
    return NULL;
}

static struct sp_error *add_matches(struct sp_function_set *set, const struct sp_profile *profile,
                                    const char *option, const char *pattern)
{
    bool is_a_name = false;
    SP_FOR_EACH (function, &profile->functions) {
        if (sp_is_same_name(pattern, function->name)) {
            add(set, function->id);
            is_a_name = true;
        }
    }
    regex_t regex;
    int problem = regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
    if (!problem) {
        struct sp_error *error = add_regex_matches(set, profile, &regex);
        regfree(&regex);
        return error;
    }
    if (problem == REG_ESPACE)
        return sp_error_no_memory();
    if (is_a_name)
        return NULL;
    char reason[128];
    regerror(problem, &regex, reason, sizeof reason);
    return sp_error_usage("%s '%s' is not a regular expression: %s", option, pattern, reason);
}

struct sp_error *sp_function_set_match(struct sp_function_set *set,
                                       const struct sp_profile *profile, const char *option,
                                       const struct sp_filter_words *patterns)
{
    SP_FOR_EACH (pattern, &patterns->words) {
        SP_TRY(sp_vector_resize(&set->holds, profile->functions.count));
        SP_TRY(add_matches(set, profile, option, *pattern));
    }
    return NULL;
}

void sp_function_set_free(struct sp_function_set *set)
{
    sp_vector_free(&set->holds);
    set->count = 0;
}
