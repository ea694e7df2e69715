/* C++'s operator new and delete. The standard library's call malloc and free, and are only passed
 * through. But jemalloc, tcmalloc and the sanitizers bring their own, which do not. */
#include <stdlib.h>

#include "recorder/agent/heap.h"

/* Every variant takes a size or a block, then at most two more words. */
typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

struct operator_entry {
    const char *name;
    bool is_aligned;
    enum {
        UNKNOWN,
        CALLS_MALLOC,
        BYPASSES_MALLOC,
        ABSENT
    } kind;
    void *next;
};

static void look_up(struct operator_entry *entry)
{
    bool is_allocators = sp_find_symbol(entry->name, SP_WITH_MALLOC);
    /* A library that came through dlopen may go again, so it cannot be called from here. */
    entry->next = sp_find_symbol(entry->name, SP_AFTER_AGENT_AT_START);
    int kind = !entry->next ? ABSENT : is_allocators ? BYPASSES_MALLOC : CALLS_MALLOC;
    __atomic_store_n(&entry->kind, kind, __ATOMIC_RELEASE);
}

static int kind_of(struct operator_entry *entry)
{
    if (SP_UNLIKELY(__atomic_load_n(&entry->kind, __ATOMIC_ACQUIRE) == UNKNOWN))
        look_up(entry);
    return entry->kind;
}

/* For a C program that loads C++ later. Only the real operator can throw. */
static void *stand_in_for_new(struct operator_entry *entry, size_t size, size_t second,
                              size_t third)
{
    void *block = NULL;
    if (!entry->is_aligned)
        block = malloc(size);
    else if (posix_memalign(&block, SP_MAX(second, sizeof(void *)), size) != 0)
        block = NULL;
    new_function *real = block ? NULL : sp_find_symbol(entry->name, SP_AFTER_AGENT);
    return real ? real(size, second, third) : block;
}

static __attribute__((noinline)) void *allocate(size_t size, size_t second, size_t third,
                                                struct operator_entry *entry)
{
    int kind = kind_of(entry);
    if (kind == ABSENT)
        return stand_in_for_new(entry, size, second, third);
    new_function *next = entry->next;
    if (kind == CALLS_MALLOC)
        return next(size, second, third);
    /* It may throw, so it cannot run between sp_heap_enter and sp_heap_leave. Some variants do call
     * the malloc family after all, which has then counted the block. */
    uint64_t bytes_to_sample = sp_thread.bytes_to_sample, random = sp_thread.random;
    void *block = next(size, second, third);
    bool is_counted = bytes_to_sample != sp_thread.bytes_to_sample || random != sp_thread.random;
    return is_counted ? block : sp_heap_leave(sp_heap_enter(), block, size);
}

static __attribute__((noinline)) void release(void *block, size_t second, size_t third,
                                              struct operator_entry *entry)
{
    int kind = kind_of(entry);
    if (kind == BYPASSES_MALLOC && sp_heap_may_be_sampled(block))
        sp_heap_release(block, SP_MESSAGE_FREE);
    if (kind == ABSENT)
        free(block);
    else
        ((delete_function *)entry->next)(block, second, third);
}

#define DEFINE_NEW(symbol, aligned)                                                                \
    SP_HEAP_HOOK new_function symbol;                                                              \
    void *symbol(size_t size, size_t second, size_t third)                                         \
    {                                                                                              \
        static struct operator_entry entry = {#symbol, .is_aligned = (aligned)};                   \
        if (SP_LIKELY(__atomic_load_n(&entry.kind, __ATOMIC_ACQUIRE) == CALLS_MALLOC))             \
            return ((new_function *)entry.next)(size, second, third);                              \
        return allocate(size, second, third, &entry);                                              \
    }

#define DEFINE_DELETE(symbol)                                                                      \
    SP_HEAP_HOOK delete_function symbol;                                                           \
    void symbol(void *block, size_t second, size_t third)                                          \
    {                                                                                              \
        static struct operator_entry entry = {.name = #symbol};                                    \
        if (SP_LIKELY(__atomic_load_n(&entry.kind, __ATOMIC_ACQUIRE) == CALLS_MALLOC))             \
            ((delete_function *)entry.next)(block, second, third);                                 \
        else                                                                                       \
            release(block, second, third, &entry);                                                 \
    }

/* The variants for one object, or for an array, by their mangled names. */
#define DEFINE_VARIANTS(new, delete)                                                               \
    DEFINE_NEW(new, false)                                                                         \
    DEFINE_NEW(new##RKSt9nothrow_t, false)                                                         \
    DEFINE_NEW(new##St11align_val_t, true)                                                         \
    DEFINE_NEW(new##St11align_val_tRKSt9nothrow_t, true)                                           \
    DEFINE_DELETE(delete)                                                                          \
    DEFINE_DELETE(delete##m)                                                                       \
    DEFINE_DELETE(delete##RKSt9nothrow_t)                                                          \
    DEFINE_DELETE(delete##St11align_val_t)                                                         \
    DEFINE_DELETE(delete##mSt11align_val_t)                                                        \
    DEFINE_DELETE(delete##St11align_val_tRKSt9nothrow_t)

DEFINE_VARIANTS(_Znwm, _ZdlPv)
DEFINE_VARIANTS(_Znam, _ZdaPv)
