/* Releasing what a scope holds when the scope ends. */
#pragma once

#include <stdlib.h>
#include <unistd.h>

/* Lets a `type *` variable be declared SP_AUTO(destroy). */
#define SP_DEFINE_AUTO(type, destroy)                                                              \
    static inline void destroy##_at_scope_end(__typeof__(type) **object)                           \
    {                                                                                              \
        if (*object)                                                                               \
            destroy(*object);                                                                      \
    }
#define SP_AUTO(destroy) __attribute__((cleanup(destroy##_at_scope_end), unused))

static inline void sp_free_at_scope_end(void *variable)
{
    free(*(void **)variable);
}
#define SP_AUTO_FREE __attribute__((cleanup(sp_free_at_scope_end), unused))

/* For descriptors that were only read: the result of close is dropped. */
static inline void sp_close_at_scope_end(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}
#define SP_AUTO_CLOSE __attribute__((cleanup(sp_close_at_scope_end), unused))

/* Moves a pointer, or a descriptor, out of a variable that would release it. */
#define SP_TAKE(variable)                                                                          \
    ({                                                                                             \
        __typeof__(variable) taken_ = (variable);                                                  \
        (variable) = NULL;                                                                         \
        taken_;                                                                                    \
    })
#define SP_TAKE_FD(variable)                                                                       \
    ({                                                                                             \
        int taken_ = (variable);                                                                   \
        (variable) = -1;                                                                           \
        taken_;                                                                                    \
    })
