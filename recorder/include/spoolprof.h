/* Marks for sp-rec, for C and C++. There is nothing to link. In a program that is not being
 * recorded, each call is one predictable branch; define SPOOLPROF_DISABLE to remove even that.
 *
 *   sp_region_begin(name), sp_region_end()
 *       A named span of the calling thread. Regions nest, and the name is copied at once.
 *       They are recorded by `sp-rec --regions`.
 *   sp_resume(), sp_pause()
 *       Turn sampling on and off, for every recorded thread and process. They take effect under
 *       `sp-rec --paused`, which starts with sampling off.
 *
 * All are thread-safe and keep errno. The first call in each source file asks the dynamic loader
 * for sp-rec's agent, so that one must not be made in a signal handler. */
#ifndef SPOOLPROF_H
#define SPOOLPROF_H

/* Names that end in an underscore are private. The numbers are fixed for ever, as they are compiled
 * into programs. */
enum {
    SP_MARK_REGION_BEGIN_ = 1,
    SP_MARK_REGION_END_ = 2,
    SP_MARK_PAUSE_ = 3,
    SP_MARK_RESUME_ = 4
};

#if defined(__GNUC__) && defined(__linux__) && !defined(SPOOLPROF_DISABLE)

#include <errno.h>

#define SP_INLINE_ static __inline__ __attribute__((__unused__))
#if defined(__cplusplus) && __cplusplus >= 201103L
#define SP_NULL_ nullptr
#else
#define SP_NULL_ 0
#endif

typedef void (*sp_mark_function_)(int mark, const char *name);

/* Weak, so that a static program needs no dynamic loader. */
static void *sp_dlsym_(void *handle, const char *name) __attribute__((__weakref__("dlsym")));
static char *sp_dlerror_(void) __attribute__((__weakref__("dlerror")));

static void sp_first_mark_(int mark, const char *name);
static sp_mark_function_ sp_agent_mark_ = sp_first_mark_;

__attribute__((__cold__)) static void sp_first_mark_(int mark, const char *name)
{
    int saved_errno = errno;
    sp_mark_function_ function = SP_NULL_;
    if (sp_dlsym_ && sp_dlerror_) {
        void *address = sp_dlsym_(SP_NULL_, "spoolprof_mark");
        if (!address)
            sp_dlerror_();
        __builtin_memcpy(&function, &address, sizeof function);
    }
    __atomic_store_n(&sp_agent_mark_, function, __ATOMIC_RELAXED);
    errno = saved_errno;
    if (function)
        function(mark, name);
}

SP_INLINE_ void sp_mark_(int mark, const char *name)
{
    sp_mark_function_ function = __atomic_load_n(&sp_agent_mark_, __ATOMIC_RELAXED);
    if (__builtin_expect(function != SP_NULL_, 0))
        function(mark, name);
}

#else

#ifdef __GNUC__
#define SP_INLINE_ static __inline__ __attribute__((__unused__))
#else
#define SP_INLINE_ static inline
#endif

SP_INLINE_ void sp_mark_(int mark, const char *name)
{
    (void)mark;
    (void)name;
}

#endif

SP_INLINE_ void sp_region_begin(const char *name)
{
    sp_mark_(SP_MARK_REGION_BEGIN_, name);
}

SP_INLINE_ void sp_region_end(void)
{
    sp_mark_(SP_MARK_REGION_END_, "");
}

SP_INLINE_ void sp_pause(void)
{
    sp_mark_(SP_MARK_PAUSE_, "");
}

SP_INLINE_ void sp_resume(void)
{
    sp_mark_(SP_MARK_RESUME_, "");
}

#undef SP_INLINE_
#undef SP_NULL_

#endif
