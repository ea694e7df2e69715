/* Runs a seccomp filter on a system call that has not been made yet. Some arguments are not known
 * then, so where the filter looks at one of those, both of its branches are followed. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SP_KNOWN_ARGUMENTS = 4, /* the later ones may be anything */
    SP_ANY_ARGUMENT = INT32_MIN,
};

/* True only if every path lets the call through. A filter that is malformed, or that has more than
 * 32 nested unknown branches or 20,000 steps, allows nothing. */
bool sp_filter_allows(const struct sock_fprog *filter, uint32_t number,
                      const int32_t arguments[static SP_KNOWN_ARGUMENTS]);
