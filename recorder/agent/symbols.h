/* Finds the functions that the agent wraps or calls, in the loader's own tables.
 *
 * The agent links to nothing: a missing library or symbol version would keep a program from
 * starting, and it has to load under any glibc and under musl. dlsym will not do either, as it
 * allocates, changes dlerror's state, and is not in older versions of libc. */
#pragma once

#include <stddef.h>

/* Marks a function that takes the place of libc's. */
#define SP_EXPORT __attribute__((visibility("default")))

enum sp_symbol_search {
    SP_BEFORE_AGENT,         /* the program's own definition, which the agent cannot replace */
    SP_AFTER_AGENT,          /* the one that would be called without the agent */
    SP_AFTER_AGENT_AT_START, /* the same, but never in a library that came through dlopen */
    SP_LAST_LOADED,          /* libc's own, past any sanitizer */
    SP_WITH_MALLOC,          /* in the library that has the next malloc */
};

/* Called before the program can have called dlopen. */
void sp_note_startup_libraries(void);

/* NULL if there is none. Async-signal-safe if it is found in a library loaded at start-up. */
void *sp_find_symbol(const char *name, enum sp_symbol_search search);

struct sp_redirection {
    const char *name;
    void *replacement, *original;
};

/* Changes glibc's symbol table, so that the loader's later searches find the replacements there.
 * sp_find_symbol still finds the originals. It does nothing if another library comes between the
 * agent and glibc with one of the names. Called once, before there are threads. */
void sp_redirect_libc(struct sp_redirection *list, size_t count);

/* The next definition of a function, looked up at its first use. */
#define SP_NEXT(name)                                                                              \
    ({                                                                                             \
        static __typeof__(name) *next_;                                                            \
        if (__builtin_expect(!next_, 0))                                                           \
            next_ = sp_find_symbol(#name, SP_AFTER_AGENT);                                         \
        next_;                                                                                     \
    })
