/* The agent's memory, which must not count against the limits that are meant for the program's. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "recorder/agent/agent.h"
#include "recorder/agent/lines.h"
#include "recorder/agent/program.h"

/* At the end of each mapping. They are never unmapped. */
struct block {
    struct block *next;
    uintptr_t start, end;
};

static struct block *blocks;

void *sp_map_memory(size_t guard_size, size_t size)
{
    size_t total = guard_size + size + sizeof(struct block);
    long start = sp_syscall(mmap, NULL, total, PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (!sp_is_address(start))
        return NULL;
    /* After mlockall(MCL_FUTURE) it is locked, and would be filled as it becomes writable. */
    sp_syscall(munlock, start, total);
    /* This also keeps the kernel from joining it to a mapping of the program's. */
    sp_syscall(madvise, start, total, MADV_DONTDUMP);
    if (sp_syscall(mprotect, start + guard_size, total - guard_size, PROT_READ | PROT_WRITE) != 0) {
        sp_syscall(munmap, start, total);
        return NULL;
    }
    struct block *block = (void *)(start + guard_size + size);
    *block = (struct block){__atomic_load_n(&blocks, __ATOMIC_RELAXED), start, start + total};
    while (!__atomic_compare_exchange_n(&blocks, &block->next, block, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
    return (void *)(start + guard_size);
}

static bool is_agents(uintptr_t start)
{
    if (start == (uintptr_t)sp_agent.channel.header ||
        (sp_agent.has_wide_channel && start == (uintptr_t)sp_agent.wide_channel.header))
        return true;
    for (const struct block *block = blocks; block; block = block->next)
        if (start >= block->start && start < block->end)
            return true;
    return false;
}

struct locking {
    bool is_counting;
    uint64_t size;
    int flags;
};

static void take_mapping(const char *line, void *context)
{
    struct locking *locking = context;
    uintptr_t start = sp_take_number(&line, 16), end = sp_take_number(&line, 16);
    if (is_agents(start))
        return;
    if (locking->is_counting)
        locking->size += end - start;
    else /* Like mlockall, it passes over what cannot be filled. */
        sp_syscall(mlock2, start, end - start, locking->flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
}

/* The kernel holds the size of all mappings against the limit. This does the same with only the
 * program's. Returns false if they do not fit. */
static bool lock_programs_memory(int flags)
{
    const char *maps = "/proc/thread-self/maps";
    struct rlimit limit = {0};
    struct locking locking = {.is_counting = true, .flags = flags};
    sp_syscall(prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit);
    if (!sp_may_call(SP_CALL(mlock2)) || !sp_read_lines(maps, take_mapping, &locking) ||
        locking.size > limit.rlim_cur)
        return false;
    /* Without MCL_FUTURE, mlockall takes an earlier one back, and so does munlockall. */
    if (flags & MCL_FUTURE)
        sp_syscall(mlockall, flags & ~MCL_CURRENT);
    else
        sp_syscall(munlockall);
    locking.is_counting = false;
    return sp_read_lines(maps, take_mapping, &locking);
}

static void unlock_agents_memory(void)
{
    sp_syscall(munlock, sp_agent.channel.header, SP_NARROW_CHANNEL_SIZE);
    if (sp_agent.has_wide_channel)
        sp_syscall(munlock, sp_agent.wide_channel.header, SP_WIDE_CHANNEL_SIZE);
    for (const struct block *block = blocks; block; block = block->next)
        sp_syscall(munlock, block->start, block->end - block->start);
}

int sp_lock_all_memory(int flags)
{
    if (sp_agent.channel.header && flags & MCL_CURRENT) {
        long result = sp_syscall(mlockall, flags);
        if (result == 0)
            unlock_agents_memory();
        if (result == 0 || (result == -ENOMEM && lock_programs_memory(flags)))
            return 0;
    }
    return SP_NEXT(mlockall)(flags);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
SP_EXPORT int mlockall(int flags)
{
    return sp_lock_all_memory(flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static int follow_limit(int result, int resource)
{
    if (result == 0 && (resource == RLIMIT_AS || resource == RLIMIT_DATA) &&
        sp_agent.channel.header && sp_is_own_process() && sp_has_tight_memory()) {
        sp_agent.is_memory_tight = true;
        sp_leave_wide_channel();
    }
    return result;
}

/* The headers rename these by the size of off_t, so they are defined by their symbols. */
#define DEFINE_LIMIT_SETTERS(suffix)                                                               \
    SP_EXPORT int sp_setrlimit##suffix(int resource,                                               \
                                       const void *limit) __asm__("setrlimit" #suffix);            \
    int sp_setrlimit##suffix(int resource, const void *limit)                                      \
    {                                                                                              \
        int (*next)(int, const void *) = sp_find_symbol("setrlimit" #suffix, SP_AFTER_AGENT);      \
        return follow_limit(next(resource, limit), resource);                                      \
    }                                                                                              \
    SP_EXPORT int sp_prlimit##suffix(pid_t pid, int resource, const void *limit,                   \
                                     void *old) __asm__("prlimit" #suffix);                        \
    int sp_prlimit##suffix(pid_t pid, int resource, const void *limit, void *old)                  \
    {                                                                                              \
        int (*next)(pid_t, int, const void *, void *) =                                            \
            sp_find_symbol("prlimit" #suffix, SP_AFTER_AGENT);                                     \
        return follow_limit(next(pid, resource, limit, old), resource);                            \
    }
DEFINE_LIMIT_SETTERS()
DEFINE_LIMIT_SETTERS(64)
