/* The one error type. A function that can fail returns NULL, or an error that the caller owns.
 * Only a program's command-line layer prints one. */
#pragma once

#include "formats/base/cleanup.h"
#include "formats/base/macros.h"

enum sp_error_kind {
    SP_ERROR_OTHER,
    SP_ERROR_NO_MEMORY,
    SP_ERROR_USAGE,
    SP_ERROR_BAD_DATA, /* bytes from outside break their format */
};

struct sp_error {
    enum sp_error_kind kind;
    int errnum;    /* 0 unless a system call failed */
    char *message; /* names the file or call, the cause and, where there is one, the remedy */
};

#define SP_MAKES_ERROR __attribute__((returns_nonnull, warn_unused_result, cold))

SP_MAKES_ERROR SP_PRINTF(1) struct sp_error *sp_error_new(const char *format, ...);
SP_MAKES_ERROR SP_PRINTF(1) struct sp_error *sp_error_usage(const char *format, ...);
SP_MAKES_ERROR SP_PRINTF(1) struct sp_error *sp_error_bad_data(const char *format, ...);
/* "MESSAGE: strerror(errnum)" */
SP_MAKES_ERROR SP_PRINTF(2) struct sp_error *sp_error_os(int errnum, const char *format, ...);
SP_MAKES_ERROR struct sp_error *sp_error_no_memory(void);

/* clang-tidy 14 ignores returns_nonnull, and would follow paths where a new error is NULL. */
#if defined(__clang_analyzer__) && !defined(SP_DEFINING_ERRORS)
#define sp_never_null(call) ((call) ?: (__builtin_unreachable(), (struct sp_error *)NULL))
#define sp_error_new(...) sp_never_null(sp_error_new(__VA_ARGS__))
#define sp_error_usage(...) sp_never_null(sp_error_usage(__VA_ARGS__))
#define sp_error_bad_data(...) sp_never_null(sp_error_bad_data(__VA_ARGS__))
#define sp_error_os(...) sp_never_null(sp_error_os(__VA_ARGS__))
#define sp_error_no_memory() sp_never_null(sp_error_no_memory())
#endif

/* "CONTEXT: MESSAGE" and "MESSAGE; REMEDY". Both consume `error`, and pass NULL through. */
SP_MUST_CHECK SP_PRINTF(2) struct sp_error *sp_error_context(struct sp_error *error,
                                                             const char *format, ...);
SP_MUST_CHECK SP_PRINTF(2) struct sp_error *sp_error_remedy(struct sp_error *error,
                                                            const char *format, ...);

/* Returns the first that is not NULL, and destroys the other. */
SP_MUST_CHECK struct sp_error *sp_error_first(struct sp_error *first, struct sp_error *second);

void sp_error_destroy(struct sp_error *error);
SP_DEFINE_AUTO(struct sp_error, sp_error_destroy)

#define SP_TRY(call)                                                                               \
    do {                                                                                           \
        struct sp_error *tried_ = (call);                                                          \
        if (SP_UNLIKELY(tried_))                                                                   \
            return tried_;                                                                         \
    } while (0)

/* Returns from the function if an allocation gave NULL. */
#define SP_TRY_ALLOC(allocation)                                                                   \
    do {                                                                                           \
        if (SP_UNLIKELY(!(allocation)))                                                            \
            return sp_error_no_memory();                                                           \
    } while (0)
