/* cmocka, with what it needs before it, and assertions on our errors. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "formats/base/error.h"

/* cmocka leaves a failed test by longjmp. The abort tells the static analyzer so. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg("not so: %s", #condition);                                                    \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define REQUIRE_OK(call)                                                                           \
    do {                                                                                           \
        struct sp_error *unexpected_ = (call);                                                     \
        if (unexpected_) {                                                                         \
            fail_msg("%s", unexpected_->message);                                                  \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define REQUIRE_FAILURE(call, words)                                                               \
    do {                                                                                           \
        struct sp_error *expected_ = (call);                                                       \
        if (!expected_ || !strstr(expected_->message, words))                                      \
            fail_msg("wanted '%s', got: %s", words, expected_ ? expected_->message : "no error");  \
        sp_error_destroy(expected_);                                                               \
    } while (0)

/* A seeded generator. */
static inline uint64_t seeded_random(uint64_t *state)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    uint64_t mixed = (*state ^ *state >> 32) * 0xd6e8feb86659fd93;
    return mixed ^ mixed >> 32;
}
