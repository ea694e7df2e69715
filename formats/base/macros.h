/* Small expressions that C lacks. Arguments may be evaluated twice. */
#pragma once

#include <stddef.h>

#define SP_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SP_MAX(a, b) ((a) > (b) ? (a) : (b))
#define SP_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define SP_CONTAINER_OF(pointer, type, member)                                                     \
    ((__typeof__(type) *)((char *)(pointer)-offsetof(type, member)))

#define SP_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define SP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define SP_MUST_CHECK __attribute__((warn_unused_result))
#define SP_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
