/* The malloc family. reallocarray, strdup and the like reach it through these. */
#include <malloc.h>
#include <stdlib.h>

#include "recorder/agent/heap.h"

/* Evaluates `allocation`, a call to the real allocator, and counts its result. */
#define COUNTED(allocation, size)                                                                  \
    ({                                                                                             \
        struct sp_heap_call call_ = sp_heap_enter();                                               \
        sp_heap_leave(call_, allocation, size);                                                    \
    })

/* The two hot functions have pointers that are never NULL, so that they need no stack frame. */
static void *first_malloc(size_t size);
static void first_free(void *block);
static __typeof__(malloc) *next_malloc = first_malloc;
static __typeof__(free) *next_free = first_free;

static void *first_malloc(size_t size)
{
    next_malloc = SP_NEXT(malloc);
    return next_malloc(size);
}

static void first_free(void *block)
{
    next_free = SP_NEXT(free);
    next_free(block);
}

static __attribute__((noinline)) void *malloc_slowly(size_t size)
{
    return COUNTED(next_malloc(size), size);
}

static __attribute__((noinline)) void free_slowly(void *block)
{
    sp_heap_release(block, SP_MESSAGE_FREE);
    next_free(block);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
SP_HEAP_HOOK void *malloc(size_t size)
{
    return sp_heap_passes_over(size) ? next_malloc(size) : malloc_slowly(size);
}

SP_HEAP_HOOK void free(void *block)
{
    (sp_heap_may_be_sampled(block) ? free_slowly : next_free)(block);
}

SP_HEAP_HOOK void *calloc(size_t count, size_t size)
{
    return COUNTED(SP_NEXT(calloc)(count, size), count * size);
}

SP_HEAP_HOOK void *realloc(void *block, size_t size)
{
    bool was_sampled = sp_heap_may_be_sampled(block) && sp_heap_release(block, SP_MESSAGE_RESIZING);
    struct sp_heap_call call = sp_heap_enter();
    void *resized = SP_NEXT(realloc)(block, size);
    if (was_sampled)
        sp_heap_settle(block, resized || !size);
    return sp_heap_leave(call, resized, size);
}

SP_HEAP_HOOK int posix_memalign(void **block, size_t alignment, size_t size)
{
    struct sp_heap_call call = sp_heap_enter();
    int error = SP_NEXT(posix_memalign)(block, alignment, size);
    sp_heap_leave(call, error ? NULL : *block, size);
    return error;
}

SP_HEAP_HOOK void *aligned_alloc(size_t alignment, size_t size)
{
    return COUNTED(SP_NEXT(aligned_alloc)(alignment, size), size);
}

SP_HEAP_HOOK void *memalign(size_t alignment, size_t size)
{
    return COUNTED(SP_NEXT(memalign)(alignment, size), size);
}

SP_HEAP_HOOK void *valloc(size_t size)
{
    return COUNTED(SP_NEXT(valloc)(size), size);
}

SP_HEAP_HOOK void *pvalloc(size_t size)
{
    return COUNTED(SP_NEXT(pvalloc)(size), size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* A library that is loaded with RTLD_DEEPBIND looks in its own dependencies first, and finds libc's
 * functions there. */
void sp_heap_start(void)
{
#define HOOK(name)                                                                                 \
    {                                                                                              \
#name, name, NULL                                                                          \
    }
    static struct sp_redirection hooks[] = {
        HOOK(malloc),        HOOK(free),     HOOK(calloc), HOOK(realloc), HOOK(posix_memalign),
        HOOK(aligned_alloc), HOOK(memalign), HOOK(valloc), HOOK(pvalloc),
    };
    sp_redirect_libc(hooks, SP_COUNT_OF(hooks));
    sp_heap_reserve();
}
