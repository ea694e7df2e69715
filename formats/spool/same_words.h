/* The stack comparison: how many 64-bit words at the start of two arrays are equal. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline size_t sp_same_words_portable(const uint8_t *a, const uint8_t *b, size_t count)
{
    size_t same = 0;
    while (same < count && memcmp(a + same * 8, b + same * 8, 8) == 0)
        same++;
    return same;
}

#ifdef __SSE2__
#include <emmintrin.h>

/* NOLINTBEGIN(portability-simd-intrinsics): the portable path is above */
static inline uint32_t sp_equal_bytes_of_16(const uint8_t *a, const uint8_t *b)
{
    return (uint32_t)_mm_movemask_epi8(
        _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)a), _mm_loadu_si128((const __m128i *)b)));
}
/* NOLINTEND(portability-simd-intrinsics) */

static inline size_t sp_same_words(const uint8_t *a, const uint8_t *b, size_t count)
{
    size_t same = 0;
    for (; same + 4 <= count; same += 4, a += 32, b += 32) {
        uint32_t unequal =
            ~(sp_equal_bytes_of_16(a, b) | sp_equal_bytes_of_16(a + 16, b + 16) << 16);
        if (unequal)
            return same + (size_t)__builtin_ctz(unequal) / 8;
    }
    return same + sp_same_words_portable(a, b, count - same);
}
#else
#define sp_same_words sp_same_words_portable
#endif
