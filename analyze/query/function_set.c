#include "analyze/query/function_set.h"

#include "formats/base/name_pattern.h"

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
    SP_AUTO(sp_error_destroy) struct sp_error *problem = sp_compile_name_pattern(pattern, &regex);
    if (!problem) {
        struct sp_error *error = add_regex_matches(set, profile, &regex);
        regfree(&regex);
        return error;
    }
    SP_TRY_ALLOC(problem->kind != SP_ERROR_NO_MEMORY);
    if (is_a_name)
        return NULL;
    return sp_error_usage("%s '%s' is not a regular expression: %s", option, pattern,
                          problem->message);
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
