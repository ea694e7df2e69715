/* The functions that the REGEXes of one option match: --focus, --ignore or --hide. */
#pragma once

#include "analyze/query/filter.h"
#include "formats/profile/profile.h"

/* Zeroed, it is empty. */
struct sp_function_set {
    SP_VECTOR(bool) holds; /* by id; the functions past its end are not in it */
    size_t count;
};

/* A pattern matches any part of a name. A whole name matches too, so that "operator[]" or
 * "a.out+0x10" needs no escapes. `option` is for the message about a bad pattern. */
SP_MUST_CHECK struct sp_error *sp_function_set_match(struct sp_function_set *set,
                                                     const struct sp_profile *profile,
                                                     const char *option,
                                                     const struct sp_filter_words *patterns);

static inline bool sp_function_set_holds(const struct sp_function_set *set, uint32_t function_id)
{
    return function_id < set->holds.count && set->holds.items[function_id];
}

void sp_function_set_free(struct sp_function_set *set);
